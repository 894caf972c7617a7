// Node runs this before the agent, because the launcher names it in NODE_OPTIONS.
// Any version of Node may be the one that reads it, so this file keeps to syntax that all of them accept.
"use strict";

function attempt(file, setting) {
  try {
    require(file)(setting);
  } catch (error) {
    // This Node is not built as expected. The agent runs without that part.
  }
}

var env = process.env;
if (parseInt(process.versions.node, 10) >= 20 && require("fs").existsSync(env.PLAYHEAD_JOURNAL || "")) {
  require("./journal.cjs").write("node", process.versions.node);
  attempt("./generated_ids.cjs");
  if (env.PLAYHEAD_RANDOM_SEED) attempt("./seeds.cjs", env.PLAYHEAD_RANDOM_SEED);
  if (env.PLAYHEAD_CLOCK_SHIFT) attempt("./clock.cjs", env.PLAYHEAD_CLOCK_SHIFT);
  if (env.PLAYHEAD_GUARD_FILES === "1") attempt("./file_guard.cjs");
  var refuses = env.PLAYHEAD_GUARD === "1";
  if (refuses || env.PLAYHEAD_MODE === "record") attempt("./network_guard.cjs", refuses);
  // Last, so that the guard sees a connection only after it has been rerouted.
  if (env.PLAYHEAD_PROXY) attempt("./routes.cjs", env.PLAYHEAD_CA);
  require("module").syncBuiltinESMExports();
}
