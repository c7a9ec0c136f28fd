// Joins the explorer to its kernel. `ask` sends a question, and resolves with the answer.
// Messages go through a plain widget: anywidget drops them all if a busy browser took over 2 s to load this module.
const NO_KERNEL = "The kernel has stopped or restarted. Run the cell again.";

export default {
  async render({ model, el }) {
    el.textContent = "Waiting for the kernel…";
    const channel = await model.widget_manager.get_model(model.get("channel"));
    const waiting = new Map();
    const view = Math.random(); // every view of a widget hears every answer
    let asked = 0;
    const hear = ({ id, answer, error }) => {
      waiting.get(id)?.(answer, error);
      waiting.delete(id);
    };
    const giveUp = () => channel.comm_live || [...waiting.keys()].forEach((id) => hear({ id, error: NO_KERNEL }));
    const ask = (kind, args = {}) =>
      new Promise((resolve, reject) => {
        const id = `${view}:${asked++}`;
        waiting.set(id, (answer, error) => (error ? reject(new Error(error)) : resolve(answer)));
        channel.comm_live ? channel.send({ id, kind, arguments: args }) : giveUp();
      });
    channel.on("msg:custom", hear).on("comm_live_update", giveUp);
    const write = (text) => ask("keep", { view: text }).catch(() => {}); // the kernel's copy outlasts a reload
    const mounted = ask("content").then(
      (content) => mountExplorer(el, content, { first: content.view, write }, ask),
      (error) => void (el.textContent = error.message),
    );
    return () => {
      channel.off("msg:custom", hear).off("comm_live_update", giveUp);
      mounted.then((unmount) => unmount?.());
    };
  },
};
