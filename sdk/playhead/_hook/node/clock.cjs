// Shifts the wall clock by a fixed amount. It keeps running; timers, performance.now and TLS are left alone.
"use strict";

module.exports = function install(seconds) {
  const shift = Math.round(Number(seconds) * 1000);
  const RealDate = Date;
  const realNow = RealDate.now;
  const now = () => realNow() + shift;
  // A Proxy shares the real prototype, so dates that Node makes itself are still instances of Date.
  const ShiftedDate = new Proxy(RealDate, {
    apply: () => new RealDate(now()).toString(),
    construct: (target, args, subclass) => Reflect.construct(target, args.length ? args : [now()], subclass),
  });
  RealDate.now = now;
  RealDate.prototype.constructor = ShiftedDate;
  globalThis.Date = ShiftedDate;
};
