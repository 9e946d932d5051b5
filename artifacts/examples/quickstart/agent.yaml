# Each agent writes the "web" component to web.yaml in its working directory.
apiVersion: agent.nodeconfig.dev/v1alpha1
kind: AgentConfiguration
components:
- name: web
  file:
    path: web.yaml
  # Undo any edit by hand. With Report, the default, the agent would only list it.
  drift: Repair
  checks:
  # Stands in for a real server's health endpoint: with no workers it is down.
  - name: serving
    command:
    - sh
    - -c
    - |
      if grep -qs '^workers: 0$' web.yaml; then
        echo "no worker is running" >&2
        exit 1
      fi
    retries: 0
