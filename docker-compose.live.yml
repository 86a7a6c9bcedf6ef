# Turns docker-compose.yml into a network that serves real requests. docs/deploy.md has the settings:
#
#   docker compose -f docker-compose.yml -f docker-compose.live.yml up
#
# Compose stops a service before those that it depends on. So the nodes settle while the cloud and
# the ledger are still there, and `results` audits last.

x-node: &node
  command: serve /member --cloud cloud:7451 --clients 0.0.0.0:7460 --peers 0.0.0.0:8460
  networks: [edge, clients]
  extra_hosts: ["host.docker.internal:host-gateway"]  # for an upstream on the host
  stop_grace_period: 2m
  depends_on:
    cloud: {condition: service_started}

services:
  setup:
    environment:
      EDGEFED_SCENARIO: ${EDGEFED_SCENARIO:-live-example}
      EDGEFED_PORT_PREFIX: ${EDGEFED_PORT_PREFIX:-746}

  results:
    stop_grace_period: 10m

  ledger:
    depends_on:
      results: {condition: service_started}

  cloud:
    depends_on:
      ledger: {condition: service_started}

  node-0:
    <<: *node
    ports: ["127.0.0.1:${EDGEFED_PORT_PREFIX:-746}0:7460"]
  node-1:
    <<: *node
    ports: ["127.0.0.1:${EDGEFED_PORT_PREFIX:-746}1:7460"]
  node-2:
    <<: *node
    ports: ["127.0.0.1:${EDGEFED_PORT_PREFIX:-746}2:7460"]
  node-3:
    <<: *node
    ports: ["127.0.0.1:${EDGEFED_PORT_PREFIX:-746}3:7460"]
  node-4:
    <<: *node
    ports: ["127.0.0.1:${EDGEFED_PORT_PREFIX:-746}4:7460"]
  node-5:
    <<: *node
    ports: ["127.0.0.1:${EDGEFED_PORT_PREFIX:-746}5:7460"]
  node-6:
    <<: *node
    ports: ["127.0.0.1:${EDGEFED_PORT_PREFIX:-746}6:7460"]

  # The example's load. With any other scenario it ends at once.
  visitors:
    image: ${EDGEFED_IMAGE:-edgefed}
    pull_policy: never
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      setup: {condition: service_completed_successfully}
    command: compose visit
    networks: [edge]
    environment:
      EDGEFED_SECONDS: ${EDGEFED_SECONDS:-20}
    volumes:
      - ${EDGEFED_RUNS:-./runs}/compose:/runs/compose:ro

networks:
  clients: {}
