# Records an agent. See docs/guides/staging.md.
#   AGENT_IMAGE=my-agent docker compose -f deploy/compose.yaml up --build
name: playhead

services:
  playhead:
    image: playhead
    build: ..
    command: [serve, --publish-ca=/var/lib/playhead-trust, --drain=30s, --max-age=7d, --max-size=2GB]
    volumes:
      - store:/var/lib/playhead
      - trust:/var/lib/playhead-trust
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 1g
    stop_grace_period: 2m

  agent:
    image: ${AGENT_IMAGE:?name the image of your agent}
    # One network for both keeps the proxy on loopback. Publish the agent's ports on the playhead service.
    network_mode: service:playhead
    depends_on:
      playhead:
        condition: service_healthy
    environment:
      PLAYHEAD_URL: http://127.0.0.1:8081
      PLAYHEAD_MODE: record # With this, boundaries still run when the sidecar is down.
      HTTP_PROXY: &proxy http://127.0.0.1:8080
      HTTPS_PROXY: *proxy
      http_proxy: *proxy
      https_proxy: *proxy
      NO_PROXY: ""
      no_proxy: ""
      NODE_USE_ENV_PROXY: "1"
      SSL_CERT_FILE: &bundle /etc/playhead/bundle.pem
      REQUESTS_CA_BUNDLE: *bundle
      CURL_CA_BUNDLE: *bundle
      AWS_CA_BUNDLE: *bundle
      NODE_EXTRA_CA_CERTS: *bundle
    volumes:
      - trust:/etc/playhead:ro

volumes:
  store:
  trust:
