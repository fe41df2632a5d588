# yaml-language-server: $schema=schema.json
# Several replicas in front of many teams' agents. Secrets come from the environment, the same on every replica:
#     LOOPFUSE_ADMIN__SECRET=...
#     LOOPFUSE_STORE__URL=rediss://:PASSWORD@redis.example.com:6379

listen: 0.0.0.0:8484
admin:
  listen: 0.0.0.0:9484
  url: https://ops.example.com/loopfuse # where webhooks and alerts link to
clients:
  owner_header: x-team
log:
  format: json
server:
  drain: 2m # keep it under the orchestrator's grace period
store:
  dir: /var/lib/loopfuse

budget:
  steps: 2000

# Requests that match no route go to their API's public host.
upstreams:
  self-hosted: http://models.example.com:8000/v1
routes:
  - api: [chat, responses]
    model: [llama*, qwen*]
    upstream: self-hosted

policies:
  # First and final, and matched on the key, so that no header that these agents send can loosen it.
  - name: unattended
    match:
      # printf %s "$KEY" | sha256sum
      credential: "2c70e12b7a0646f92279f427c7b38e7334d8e5389cff167a1dc30e73f826b683"
    final: true
    ladder:
      halt_form: error
    budget:
      steps: 300
      time: 2h

  # A team that is still comparing verdicts with its own runs.
  - name: trial
    match:
      header:
        x-team: research
    mode: observe

  - name: self-hosted
    match:
      route: self-hosted
    detectors:
      repeat:
        halt: 6

webhooks:
  - url: https://hooks.example.com/loopfuse
    actions: [halt]
    mode: enforce
