package realnodes

import "testing"

// resetNode removes the agent's state, and what the network handler has made.
const resetNode = `rm -rf /var/lib/nodeconfig-agent /etc/nodeconfig
for family in -4 -6; do ip $family route flush table all protocol 177; done
ip link delete group 1852008039 2>/dev/null || true`

// resetCluster removes every stored object without a rollout, which could be held.
const resetCluster = `kinds=clusterconfigs,componentpolicies
kubectl delete $kinds --all --wait=false
kubectl get $kinds -o name | xargs -r kubectl patch --type=merge -p '{"metadata":{"finalizers":null}}' || true
kubectl delete $kinds --all
# A reconciler that lags would release the deleted configs again. It sees configs in
# order, so it has caught up once it has handled a later one.
kubectl create -f - <<EOF
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata: {name: reset}
spec: {component: reset, nodeNames: [none], config: {}}
EOF
kubectl wait clusterconfig/reset --for=jsonpath={.status.observedGeneration}=1 --timeout=5m
kubectl delete clusterconfig/reset
kubectl delete componentreleases,configrevisions,nodereports --all
# A step that is still running may write a release again.
while [ -n "$(kubectl get componentreleases -o name)" ]; do kubectl delete componentreleases,configrevisions --all; done
kubectl delete secrets --namespace=nodeconfig-secrets --all --wait=false`

// reset runs last in each test, after its agents have stopped.
func (c *Cluster) reset() {
	c.describeIfFailed()
	c.RunEverywhere(resetNode)
	c.Shell(resetCluster)
}

const describeCluster = `exec 2>&1; set +e
k() { kubectl --request-timeout=20s "$@"; }
k get nodes,pods,clusterconfigs --all-namespaces -o wide
k get nodeconfigs -o 'jsonpath={range .items[*]}{.metadata.name} {.status.components}{"\n"}{end}'
k get events --all-namespaces --field-selector=type=Warning --sort-by=.lastTimestamp | tail -n 15
k logs --namespace=nodeconfig-system --selector=app.kubernetes.io/name --prefix --tail=15
k logs --namespace=nodeconfig-agents --selector=app.kubernetes.io/name --prefix --tail=30`

const describeNode = `systemctl --failed --no-legend
journalctl --no-pager --lines=30 --unit=nodeconfig-agent
journalctl --no-pager --lines=8 --unit=kubelet`

// described is the last test that describeIfFailed has logged for.
var described testing.TB

// describeIfFailed logs the state of the cluster, once for each test that fails.
func (c *Cluster) describeIfFailed() {
	if !c.t.Failed() || described == c.t {
		return
	}
	described = c.t
	output, _ := c.run("", "sh", "-c", describeCluster)
	c.t.Logf("the cluster:\n%s", output)
	for _, n := range c.Nodes {
		output, err := n.Try(describeNode)
		if err != nil {
			output = err.Error()
		}
		c.t.Logf("%s:\n%s", n.Name, output)
	}
}
