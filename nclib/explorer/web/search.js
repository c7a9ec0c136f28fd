// Finds codes by their start, or by the starts of words in their titles and in the lexicon's names for them.
const [BY_CODE, BY_NAME, BY_WORDS, BY_STARTS, BY_KIN] = [0, 1, 2, 3, 4]; // the kinds of match, the best first

// Case, accents, punctuation and British spellings do not count.
function searchWords(text) {
  const plain = text
    .normalize("NFD")
    .toLowerCase()
    .replace(/[\p{M}'’]|(?<=\d)\.|\.(?=\d)/gu, "")
    .replace(/[ao]e(?=[a-z]{2})|(?<=rrh|pn)oe/g, "e")
    .replace(/(?<=[a-z]{3})our/g, "or");
  return plain.split(/[^\p{L}\p{N}]+/u).filter(Boolean);
}

function searcher(data) {
  const { wording } = data;
  const byWord = (rows) => new Map(rows.map(([word, meant]) => [searchWords(word).join(""), meant]));
  const [same, senses] = [byWord(wording.same), byWord(wording.senses)];
  const formsOf = (words) => words.flatMap((word) => same.get(word) ?? [word.replace(/(?<=...[^s])s$/, "")]);
  const keyOf = (forms) => [...new Set(forms)].sort().join(" ");
  const phraseOf = (text) => {
    const words = searchWords(text);
    const forms = formsOf(words);
    return { text: ` ${words.join(" ")} ${forms.join(" ")} `, forms };
  };
  const [codes, phrases] = [[], []];
  const kin = wording.kin.map(([name, places]) => [keyOf(phraseOf(name).forms), places]);

  // The whole catalogue takes a second, which is spent a little at a time while the browser is idle.
  function prepare(most = Infinity) {
    for (let i = codes.length; i < data.codes.length && most-- > 0; i++) {
      codes.push(data.codes[i].toLowerCase().replace(".", ""));
      phrases.push([data.descriptions[i], ...(wording.names[i] ?? [])].map(phraseOf));
    }
  }
  const prepareSoon = () => codes.length < data.codes.length && setTimeout(() => prepareSoon(prepare(500)), 10);
  prepareSoon();

  // A typed word may stand for itself, or for each sense of an abbreviation. In capitals it is no mere start.
  function termsOf(query) {
    const words = searchWords(query);
    const meaningful = words.filter((word) => formsOf([word]).length || senses.has(word));
    return (meaningful.length ? meaningful : words).map((word) => {
      const meant = (senses.get(word) ?? []).map((sense) => formsOf(searchWords(sense)));
      const readings = [...meant, formsOf([word]), [word]].filter((forms) => forms.length);
      const isShort = meant.length && query.includes(word.toUpperCase());
      const spaced = readings.map((forms) => forms.map((form) => ` ${form} `));
      return { word, readings, spaced, start: isShort ? ` ${word} ` : ` ${word}` };
    });
  }

  const hasWord = ({ text }, { spaced }) => spaced.some((forms) => forms.every((form) => text.includes(form)));

  function find(query, places) {
    const terms = termsOf(query);
    if (!terms.length) return [];
    prepare();
    const keys = [terms.flatMap(({ readings }) => readings[0]), formsOf(searchWords(query))].map(keyOf);
    const related = new Set(kin.flatMap(([key, own]) => (keys.includes(key) ? own : [])));
    const areCodes = terms.every(({ word }) => /^[a-z]\d/.test(word)); // no code starts with two of them
    function kindOf(i) {
      const isCode = ({ word }) => codes[i].startsWith(word);
      if (areCodes ? terms.some(isCode) : terms.every(isCode)) return BY_CODE;
      let best = related.has(i) ? BY_KIN : null;
      for (const phrase of phrases[i]) {
        if (!terms.every((term) => phrase.text.includes(term.start) || hasWord(phrase, term) || isCode(term))) continue;
        if (!terms.every((term) => hasWord(phrase, term))) best = Math.min(best ?? BY_KIN, BY_STARTS);
        else if (keys.includes(keyOf(phrase.forms))) return BY_NAME;
        else best = BY_WORDS;
      }
      return best;
    }
    const rows = [];
    for (const i of places) {
      const kind = kindOf(i);
      if (kind === BY_CODE) rows.push([i, codes[i].length]);
      else if (kind) rows.push([i, 10_000 * kind - 1000 * (wording.commonness[i] ?? 0) + data.descriptions[i].length]);
    }
    return rows.sort(([, a], [, b]) => a - b).map(([i]) => i);
  }

  // Says why none of `places` matches, and what to try. The map has `count` codes in all chapters.
  function whyNone(query, places, count) {
    const every = upTo(count);
    const elsewhere = places.length < count && find(query, every).length;
    if (elsewhere) return `Other chapters have ${number(elsewhere)}: choose All chapters.`;
    const lacking = query.split(/\s+/).find((word) => searchWords(word).length && !find(word, every).length);
    if (!lacking) return "Each word is on the map, but no code has them all. Try fewer words.";
    return `No code here begins with “${lacking}”, nor does a word of a title or name. Check its spelling, or try another word.`;
  }

  return { find, whyNone };
}
