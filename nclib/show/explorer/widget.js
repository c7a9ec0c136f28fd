// Joins the explorer to its kernel. `ask` sends a question, and resolves with the answer.
export default {
  async render({ model, el }) {
    const waiting = new Map();
    const view = Math.random(); // every view of a widget hears every answer
    let asked = 0;
    const hear = ({ id, answer, error }) => {
      waiting.get(id)?.(answer, error);
      waiting.delete(id);
    };
    const ask = (kind, args = {}) =>
      new Promise((resolve, reject) => {
        const id = `${view}:${asked++}`;
        waiting.set(id, (answer, error) => (error ? reject(new Error(error)) : resolve(answer)));
        model.send({ id, kind, arguments: args });
      });
    model.on("msg:custom", hear);
    el.textContent = "Waiting for the kernel…";
    const mounted = ask("content").then((content) => mountExplorer(el, content, ask));
    return () => {
      model.off("msg:custom", hear);
      mounted.then((unmount) => unmount());
    };
  },
};
