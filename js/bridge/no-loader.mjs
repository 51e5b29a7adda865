// `#loader` under the "module" condition, which bundlers set. In the real loader they would stop at the binary, with an
// error that names no cure. With this they finish, and binding.js says what to set.
export const isPlaceholder = true
