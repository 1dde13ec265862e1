# The development cluster, at hbase://127.0.0.1:9090/splicepy?zookeeper=127.0.0.1:2181.
#
# It shares the host's network, and listens on loopback only. Publishing ports would not do:
# oracles and workers take any free port, and give clients their own address through ZooKeeper.
name: splicepy

x-splicepy: &splicepy
  build:
    context: ..
    dockerfile: docker/Dockerfile
  network_mode: host
  init: true
  secrets: [splicepy]
  environment:
    SPLICEPY_SECRET_FILE: /run/secrets/splicepy

services:
  cluster:
    <<: *splicepy
    command: [devcluster, /data, --port, "9090", --zookeeper-port, "2181"]
    volumes: ["data:/data"]
    healthcheck:
      test: [CMD, splicepy, shell, &url "hbase://127.0.0.1:9090/splicepy?zookeeper=127.0.0.1:2181", -c, SELECT 1]
      start_period: 5m

  # docker compose run --rm shell
  shell:
    <<: *splicepy
    profiles: [client]
    command: [shell, *url]
    depends_on:
      cluster:
        condition: service_healthy

volumes:
  data:

secrets:
  splicepy:
    file: ${SPLICEPY_SECRET_FILE:-${HOME}/.splicepy/secret}
