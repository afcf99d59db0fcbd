// Finds stored errors in pasted text. Node names, sizes and line numbers are already removed from the stored errors,
// so a match is the fraction of an error's words that the text contains. Rare words have more weight.
"use strict";

/** The fraction of an error's words that a line must contain, unless the line is a fragment of the error. */
const MIN_FRACTION = 0.7;
/** Of a longer log, the head and the tail are searched. */
const MAX_LINES = 4000;

function wordsOf(text) {
  return new Set(text.toLowerCase().match(/[a-z][a-z0-9]+/g) ?? []);
}

/** Return a function from text to the errors that it matches, the best first. */
function errorMatcher(errors) {
  const wordings = errors.flatMap((error) => error.words.split("\n").map((line) => ({ error, words: wordsOf(line) })));
  const byWord = new Map();
  for (const wording of wordings) {
    for (const word of wording.words) byWord.set(word, byWord.get(word) ?? []).get(word).push(wording);
  }
  const weight = (word) => Math.log(1 + wordings.length / (byWord.get(word)?.length ?? 1));
  const total = (words) => [...words].reduce((sum, word) => sum + weight(word), 0);
  for (const wording of wordings) wording.total = total(wording.words);

  return (text) => {
    let lines = [...new Set(text.split("\n"))];
    if (lines.length > MAX_LINES) lines = [...lines.slice(0, MAX_LINES / 2), ...lines.slice(-MAX_LINES / 2)];
    if (lines.length <= 6) lines.push(text); // A short paste may be one line that a terminal wrapped.
    const best = new Map();
    for (const words of lines.map(wordsOf)) {
      const shared = new Map();
      for (const word of words) {
        const points = weight(word);
        for (const wording of byWord.get(word) ?? []) shared.set(wording, (shared.get(wording) ?? 0) + points);
      }
      const size = total(words);
      for (const [wording, points] of shared) {
        const [ofError, ofLine] = [points / wording.total, points / size];
        // In a whole log, some short line such as "Building" is always a fragment of some error.
        const isFragment = lines.length <= 2 && ofLine >= 0.95;
        if (ofError < MIN_FRACTION && !isFragment) continue;
        const score = 2 * ofError + ofLine;
        if (score > (best.get(wording.error)?.score ?? 0)) best.set(wording.error, { error: wording.error, score, same: ofError > 0.97 });
      }
    }
    return [...best.values()].sort((a, b) => b.score - a.score);
  };
}

/** Apply the rules of knowledge/known_issues.py. A pattern with syntax that only Python has matches nothing. */
function matchPatterns(reported, text) {
  const lines = text.split("\n").slice(-MAX_LINES).map((line) => line.slice(0, 2000));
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
