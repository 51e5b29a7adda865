// Every prompt has an answer of its own, so that one which reaches the wrong caller, or arrives in part, shows.

export const KEY_PREFIX = 'sk-soak-secret-'

const numberOf = (prompt) => Number(/\d+$/.exec(prompt)?.[0] ?? 0)

export const answerTo = (prompt) => `${prompt} ${'已发货 😀 "ok"\n'.repeat(numberOf(prompt) % 4)}end`

export const vectorOf = (prompt) => [numberOf(prompt), prompt.length, -0.5]
