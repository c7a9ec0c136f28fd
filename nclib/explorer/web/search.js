// Finds codes by their start or by words. Case, accents, punctuation and the order of words do not count.
function searchWords(text) {
  const plain = text
    .normalize("NFD")
    .toLowerCase()
    .replace(/[\p{M}'’]|(?<=\d)\.|\.(?=\d)/gu, "");
  return plain.split(/[^\p{L}\p{N}]+/u).filter(Boolean);
}

function searcher(data) {
  const [codes, texts] = [[], []];
  return (query, places) => {
    const words = searchWords(query);
    if (!words.length) return [];
    for (let i = codes.length; i < data.codes.length; i++) {
      codes.push(data.codes[i].toLowerCase().replace(".", ""));
      texts.push(` ${searchWords(data.descriptions[i]).join(" ")} `);
    }
    const has = (i) => (word) => codes[i].startsWith(word) || texts[i].includes(word);
    const areCodes = words.every((word) => /^[a-z]\d/.test(word)); // no code starts with two of them
    const found = places.filter((i) => words[areCodes ? "some" : "every"](has(i)));
    // Codes come first, then descriptions with the whole words, and among equals the shortest.
    const cost = (i) =>
      words.some((word) => codes[i].startsWith(word))
        ? codes[i].length
        : texts[i].length + 1000 * words.filter((word) => !texts[i].includes(` ${word} `)).length + 10;
    return found
      .map((i) => [cost(i), i])
      .sort(([a], [b]) => a - b)
      .map(([, i]) => i);
  };
}
