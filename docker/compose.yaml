# docker compose -f docker/compose.yaml up cpu    (or: up gpu)
name: facejury

x-server: &server
  ports: ["127.0.0.1:8001:8001", "127.0.0.1:8002:8002"]
  shm_size: 2gb # photos pass to the Python models through shared memory
  read_only: true
  tmpfs: ["/tmp:exec"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  stop_grace_period: 20s
  restart: unless-stopped

services:
  cpu:
    <<: *server
    profiles: [cpu]
    image: facejury:cpu
    build: { context: .., dockerfile: docker/cpu.Dockerfile }

  gpu:
    <<: *server
    profiles: [gpu]
    image: facejury:gpu
    build: { context: .., dockerfile: docker/gpu.Dockerfile, target: server }
    volumes: ["engines:/var/cache/facejury"]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  engines:
