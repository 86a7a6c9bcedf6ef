# The ledger, the cloud and 7 edge nodes on Flower's runtime. docs/deploy.md has the settings:
#
#   docker compose up
#   EDGEFED_SCENARIO=scarce EDGEFED_SEED=3 EDGEFED_SET="training.rounds=20" docker compose up

x-step: &step
  image: ${EDGEFED_IMAGE:-edgefed}
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    setup: {condition: service_completed_successfully}

x-health: &health
  interval: 20s  # each check starts a process, which small machines notice
  start_period: 180s

x-member: &member
  <<: *step
  restart: on-failure:2

x-node: &node
  <<: *member
  command: serve /member --cloud cloud:7451 --fleet cloud:7453
  networks: [edge]
  healthcheck:
    <<: *health
    test: ss -Htn state established dport = :7451 | grep -q .

services:
  # Makes the run's folder, and puts each member's keys in that member's volume. It is root only
  # until it has handed Docker's mount points over, before it reads any of your files.
  setup:
    <<: *step
    build:
      context: .
      args:
        BASE_IMAGE: ${EDGEFED_BASE_IMAGE:-python:3.11-slim-bookworm}
    pull_policy: build
    depends_on: {}
    command: compose setup
    user: "0"
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, SETGID, SETUID]
    network_mode: none
    working_dir: /work
    environment:
      HOME: /tmp
      EDGEFED_SCENARIO: ${EDGEFED_SCENARIO:-iot}
      EDGEFED_POLICY: ${EDGEFED_POLICY:-}
      EDGEFED_SEED: ${EDGEFED_SEED:-}
      EDGEFED_SET: ${EDGEFED_SET:-}
      EDGEFED_RUNS: ${EDGEFED_RUNS:-./runs}
    volumes:
      - ${EDGEFED_FILES:-.}:/work:ro
      - ${EDGEFED_RUNS:-./runs}:/runs
      - ledger:/members/ledger
      - cloud:/members/cloud
      - node-0:/members/node-0
      - node-1:/members/node-1
      - node-2:/members/node-2
      - node-3:/members/node-3
      - node-4:/members/node-4
      - node-5:/members/node-5
      - node-6:/members/node-6

  ledger:
    <<: *member
    command: serve /member --out /runs/compose/latest --ledger 0.0.0.0:7452 --cloud cloud:7451
    networks: [settlement]
    volumes:
      - ledger:/member
      - ${EDGEFED_RUNS:-./runs}/compose:/runs/compose
    healthcheck:
      <<: *health
      test: ss -Hltn sport = :7452 | grep -q .

  cloud:
    <<: *member
    command: >-
      serve /member --out /runs/compose/latest
      --cloud 0.0.0.0:7451 --fleet 0.0.0.0:7453 --ledger ledger:7452
    networks: [edge, settlement]
    volumes:
      - cloud:/member
      - ${EDGEFED_RUNS:-./runs}/compose:/runs/compose
    healthcheck:
      <<: *health
      test: ss -Hltn sport = :7451 | grep -q .

  node-0:
    <<: *node
    volumes: ["node-0:/member"]
  node-1:
    <<: *node
    volumes: ["node-1:/member"]
  node-2:
    <<: *node
    volumes: ["node-2:/member"]
  node-3:
    <<: *node
    volumes: ["node-3:/member"]
  node-4:
    <<: *node
    volumes: ["node-4:/member"]
  node-5:
    <<: *node
    volumes: ["node-5:/member"]
  node-6:
    <<: *node
    volumes: ["node-6:/member"]

  watch:
    <<: *step
    command: compose watch ${EDGEFED_PORT:-7450}
    ports: ["127.0.0.1:${EDGEFED_PORT:-7450}:${EDGEFED_PORT:-7450}"]
    environment:
      EDGEFED_RUNS: ${EDGEFED_RUNS:-./runs}
    volumes:
      - ${EDGEFED_RUNS:-./runs}/compose:/runs/compose:ro

  results:
    <<: *step
    command: compose results
    network_mode: none
    environment:
      EDGEFED_BASELINES: ${EDGEFED_BASELINES:-all}
      EDGEFED_RUNS: ${EDGEFED_RUNS:-./runs}
    volumes:
      - ${EDGEFED_RUNS:-./runs}/compose:/runs/compose

networks:
  edge: {internal: true}
  settlement: {internal: true}

volumes:
  ledger:
  cloud:
  node-0:
  node-1:
  node-2:
  node-3:
  node-4:
  node-5:
  node-6:
