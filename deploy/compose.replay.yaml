# Replays a run from the store's volume, with no network but loopback.
#   AGENT_IMAGE=my-agent RUN=last docker compose -f deploy/compose.yaml -f deploy/compose.replay.yaml up
services:
  playhead:
    command: [serve, --publish-ca=/var/lib/playhead-trust, "--replay=${RUN:-last}"]
    network_mode: none

  agent:
    environment:
      PLAYHEAD_MODE: replay
