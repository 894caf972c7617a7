"use strict";

/**
 * Sends calls of `owner[name]`, if there is one, to `around(call, args, self)`, where `call(...args)` is the original.
 * A Proxy keeps the function's name, length and properties, such as the one that `util.promisify` looks for.
 */
module.exports = function wrap(owner, name, around) {
  if (typeof owner?.[name] !== "function") return;
  owner[name] = new Proxy(owner[name], {
    apply: (original, self, args) => around((...given) => Reflect.apply(original, self, given), args, self),
  });
};
