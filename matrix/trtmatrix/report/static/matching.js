// Finds stored errors in pasted text. The stored ones have already lost their node names, sizes and line numbers,
// so it is enough to ask how much of each one's wording the text holds. Rare words count for more.
"use strict";

/** The share of an error's wording that a line must hold, or of a fragment's wording that the error must hold. */
const ENOUGH = 0.7;
/** Of a longer log, the head and the tail are searched. */
const MOST_LINES = 4000;

function wordsOf(text) {
  return new Set(text.toLowerCase().match(/[a-z][a-z0-9]+/g) ?? []);
}

/** Return a function from text to the errors that it matches, the best first. */
function errorMatcher(errors) {
  const wordings = errors.flatMap((error) => error.words.split("\n").map((line) => ({ error, words: wordsOf(line) })));
  const holders = new Map();
  for (const wording of wordings) {
    for (const word of wording.words) holders.set(word, holders.get(word) ?? []).get(word).push(wording);
  }
  const weight = (word) => Math.log(1 + wordings.length / (holders.get(word)?.length ?? 1));
  const total = (words) => [...words].reduce((sum, word) => sum + weight(word), 0);
  for (const wording of wordings) wording.total = total(wording.words);

  return (text) => {
    let lines = [...new Set(text.split("\n"))];
    if (lines.length > MOST_LINES) lines = [...lines.slice(0, MOST_LINES / 2), ...lines.slice(-MOST_LINES / 2)];
    if (lines.length <= 6) lines.push(text); // A short paste may be one line that a terminal wrapped.
    const best = new Map();
    for (const words of lines.map(wordsOf)) {
      const shared = new Map();
      for (const word of words) {
        const worth = weight(word);
        for (const wording of holders.get(word) ?? []) shared.set(wording, (shared.get(wording) ?? 0) + worth);
      }
      const size = total(words);
      for (const [wording, worth] of shared) {
        const [ofError, ofLine] = [worth / wording.total, worth / size];
        // In a whole log, some short line such as "Building" is bound to be a fragment of something.
        const isFragment = lines.length <= 2 && ofLine >= 0.95;
        if (ofError < ENOUGH && !isFragment) continue;
        const score = 2 * ofError + ofLine;
        if (score > (best.get(wording.error)?.score ?? 0)) best.set(wording.error, { error: wording.error, score, same: ofError > 0.97 });
      }
    }
    return [...best.values()].sort((a, b) => b.score - a.score);
  };
}

/** Apply the rules of analysis/known_messages.py. Python's few extensions to patterns are passed over. */
function matchPatterns(reported, text) {
  const lines = text.split("\n").slice(-MOST_LINES).map((line) => line.slice(0, 2000));
  const words = new Set(lines.join("\n").match(/\w+/g));
  return reported.filter(({ pattern, operators }) => {
    if (operators.length && !operators.some((operator) => words.has(operator))) return false;
    try {
      const compiled = new RegExp(pattern.replace(/^\(\?i\)/, ""), pattern.startsWith("(?i)") ? "i" : "");
      return lines.some((line) => compiled.test(line));
    } catch {
      return false;
    }
  });
}
