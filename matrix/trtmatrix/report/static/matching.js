// Finds stored errors in pasted text. Node names, sizes and line numbers are already removed from the stored errors,
// so a match is the fraction of an error's words that the text contains. Rare words have more weight.
"use strict";

/** The fraction of an error's words that a line must contain, unless the line is a fragment of the error. */
const MIN_FRACTION = 0.7;

function wordsOf(text) {
  return new Set(text.toLowerCase().match(/[a-z][a-z0-9]+/g) ?? []);
}

/** Return a function from text to the errors that it matches, the best first. */
function errorMatcher(errors) {
  const wordings = errors.flatMap((error) => error.words.split("\n").map((line) => ({ error, words: wordsOf(line) })));
  const uses = Map.groupBy(wordings.flatMap((wording) => [...wording.words]), (word) => word);
  const weight = (word) => Math.log(1 + wordings.length / (uses.get(word)?.length ?? 1));
  const total = (words) => [...words].reduce((sum, word) => sum + weight(word), 0);
  // A line that has none of an error's rarest words cannot reach MIN_FRACTION. That keeps a long log quick.
  const byRareWord = new Map();
  for (const wording of wordings) {
    let rest = wording.total = total(wording.words);
    for (const word of [...wording.words].sort((a, b) => weight(b) - weight(a))) {
      if (rest < MIN_FRACTION * wording.total) break;
      byRareWord.set(word, byRareWord.get(word) ?? []).get(word).push(wording);
      rest -= weight(word);
    }
  }

  return (text) => {
    const lines = [...new Set(text.split("\n"))];
    if (lines.length <= 6) lines.push(text); // A short paste may be one line that a terminal wrapped.
    // In a whole log, some short line such as "Building" is always a fragment of some error.
    const mayBeFragment = lines.length <= 2;
    const best = new Map();
    for (const [line] of Map.groupBy(lines, (each) => [...wordsOf(each)].join()).values()) {
      const words = wordsOf(line);
      const size = total(words);
      for (const wording of mayBeFragment ? wordings : new Set([...words].flatMap((word) => byRareWord.get(word) ?? []))) {
        const points = total([...wording.words].filter((word) => words.has(word)));
        const [ofError, ofLine] = [points / wording.total, points / size];
        if (!(ofError >= MIN_FRACTION || (mayBeFragment && ofLine >= 0.95))) continue;
        const score = 2 * ofError + ofLine;
        if (score > (best.get(wording.error)?.score ?? 0)) best.set(wording.error, { error: wording.error, line, score, same: ofError > 0.97 });
      }
    }
    return [...best.values()].sort((a, b) => b.score - a.score);
  };
}

/** Apply the rules of knowledge/known_issues.py. A pattern with syntax that only Python has matches nothing. */
function matchPatterns(reported, text) {
  const lines = [...new Set(text.split("\n"))].map((line) => line.slice(0, 2000));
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
