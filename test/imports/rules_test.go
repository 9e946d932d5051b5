package imports

import "slices"

var (
	apiTypes = patterns{"apis/config/v1alpha1", "apis/nodeconfig/v1alpha1", "apis/state/v1alpha1"}
	// api is what a program of any user can import.
	api = apiTypes.and("generated/...")

	// clients are the packages that send requests.
	clients = patterns{
		"generated/clientset/...", "generated/informers/...", "net/http",
		"k8s.io/client-go/discovery/...", "k8s.io/client-go/dynamic/...", "k8s.io/client-go/informers/...",
		"k8s.io/client-go/kubernetes/...", "k8s.io/client-go/metadata/...", "k8s.io/client-go/rest/...",
	}
	// server is the code that only nodeconfig-apiserver needs.
	server = patterns{
		"apiserver/...", "registry/...", "internal/fleet/...", "internal/reconciler/...",
		"k8s.io/apiserver/pkg/server", "k8s.io/apiserver/pkg/registry/...", "go.etcd.io/etcd/server/...",
	}
	// notOnNodes keeps the agent small, because it runs on every node.
	notOnNodes = server.and("internal/render/...", "internal/rollout/...", "k8s.io/apiserver/...",
		"k8s.io/client-go/kubernetes", "github.com/google/cel-go/...")
	// beyondAPIMachinery is what users of the API types must not be made to link.
	beyondAPIMachinery = patterns{"k8s.io/api/...", "k8s.io/apiserver/...", "k8s.io/client-go/..."}

	// handlerParts is what any built-in handler may use.
	handlerParts = patterns{"internal/agent/handler", "internal/agent/process", "internal/agent/settings", "internal/agent/state"}

	// changesNodes is all of the agent but its settings, which the plugin reads too.
	changesNodes = patterns{
		"internal/agent", "internal/agent/atomicfile", "internal/agent/check", "internal/agent/cluster", "internal/agent/component",
		"internal/agent/engine", "internal/agent/filewatch", "internal/agent/handler/...", "internal/agent/hostroot",
		"internal/agent/process", "internal/agent/resource/...", "internal/agent/state",
	}

	// decisions are the pure packages that the server and the plugin share.
	decisions = apiTypes.and("internal/render", "internal/rollout", "internal/maintenance", "internal/nodestate", "internal/history", "internal/liveness")
	// fleetParts are the packages that internal/fleet is composed of.
	fleetParts = patterns{"internal/fleet/heartbeats", "internal/fleet/inputs", "internal/fleet/rendering", "internal/fleet/reports", "internal/fleet/watchcache"}
	// aboveFleetParts are the packages that use them.
	aboveFleetParts = patterns{"internal/fleet", "internal/reconciler/...", "registry/...", "apiserver/..."}
)

// What a pure package must not import, and what it must not use of other packages.
var (
	impureImports = clients.and("k8s.io/client-go/...", "k8s.io/utils/clock/...", "k8s.io/apimachinery/pkg/util/wait",
		"golang.org/x/sync/errgroup", "net", "os/...", "math/rand", "crypto/rand", "k8s.io/apimachinery/pkg/util/rand")
	impureNames = map[string][]string{
		"time":    {"After", "AfterFunc", "NewTicker", "NewTimer", "Now", "Since", "Sleep", "Tick", "Until"},
		"context": {"AfterFunc", "WithDeadline", "WithDeadlineCause", "WithTimeout", "WithTimeoutCause"},
		// A generator with a fixed seed is pure. These functions use a random seed.
		"math/rand/v2": {
			"ExpFloat64", "Float32", "Float64", "Int", "Int32", "Int32N", "Int64", "Int64N", "IntN", "N",
			"NormFloat64", "Perm", "Shuffle", "Uint", "Uint32", "Uint32N", "Uint64", "Uint64N", "UintN",
		},
		"sync":                                 {"WaitGroup"},
		"k8s.io/apimachinery/pkg/apis/meta/v1": {"Now", "NowMicro"},
	}
)

func (p patterns) and(more ...string) patterns { return slices.Concat(p, more) }

// rules has a row for every package. Only generated code shares one.
var rules = map[string]rule{
	// The API and its clients.
	"apis/config/v1alpha1":       {neverLinks: beyondAPIMachinery},
	"apis/nodeconfig/v1alpha1":   {neverLinks: beyondAPIMachinery},
	"apis/state/v1alpha1":        {may: apiTypes, neverLinks: beyondAPIMachinery},
	"apis/nodeconfig/validation": {may: apiTypes, neverLinks: beyondAPIMachinery, pure: true},
	"generated/...":              {may: api, neverLinks: patterns{"k8s.io/apiserver/..."}},

	// Manifests and examples.
	"artifacts": {},
	"artifacts/examples/fencing/find-clients":  {},
	"artifacts/examples/daemon/example-daemon": {},
	"artifacts/examples/go-agent":              {may: api.and("agent")},

	// Code that the server and the plugin share.
	"internal/render":          {may: apiTypes.and("internal/render/expr", "internal/render/meter"), pure: true},
	"internal/render/expr":     {may: patterns{"internal/render/meter"}, pure: true},
	"internal/render/meter":    {pure: true},
	"internal/rollout":         {may: decisions.and("internal/window"), pure: true},
	"internal/maintenance":     {may: apiTypes.and("internal/nodestate", "internal/render", "internal/window"), pure: true},
	"internal/history":         {may: apiTypes, pure: true},
	"internal/cordon":          {may: patterns{"internal/maintenance"}},
	"internal/liveness":        {may: apiTypes, pure: true},
	"internal/window":          {may: apiTypes, never: clients},
	"internal/nodestate":       {may: apiTypes.and("internal/render"), pure: true},
	"internal/nodestate/model": {may: decisions.and("internal/tolerant"), pure: true},
	"internal/hostconfig":      {may: patterns{"internal/textformat"}, pure: true},
	"internal/textformat":      {pure: true},
	"internal/tolerant":        {may: api, neverLinks: server},
	"internal/version":         {},

	// The server.
	"cmd/nodeconfig-apiserver":       {may: patterns{"apiserver"}, neverLinks: patterns{"internal/agent/...", "internal/hostconfig", "internal/plugin/..."}},
	"apiserver":                      {may: api.and("apiserver/internal/...", "internal/fleet/...", "internal/history", "internal/liveness", "internal/nesting", "internal/quickapply", "internal/reconciler", "internal/version", "registry/nodeconfig")},
	"apiserver/internal/ownnode":     {may: apiTypes},
	"apiserver/internal/proxied":     {},
	"apiserver/internal/serving":     {},
	"apiserver/internal/refusals":    {},
	"apiserver/internal/servingcert": {may: apiTypes},
	"registry/nodeconfig":            {may: apiTypes.and("apis/nodeconfig/validation", "internal/fleet/...", "internal/nesting", "internal/quickapply", "internal/secrets")},
	"internal/reconciler":            {may: decisions.and("generated/...", "internal/secrets", "internal/tolerant", "internal/window", "internal/fleet/inputs", "internal/fleet/rendering", "internal/reconciler/records", "internal/reconciler/drain", "internal/cordon")},
	"internal/reconciler/records":    {may: apiTypes.and("internal/history", "internal/tolerant", "internal/fleet/rendering")},
	"internal/reconciler/drain":      {may: apiTypes.and("internal/maintenance")},
	"internal/fleet":                 {may: decisions.and("generated/...", "internal/secrets", "internal/tolerant").and(fleetParts...), neverLinks: aboveFleetParts},
	"internal/fleet/heartbeats":      {may: apiTypes.and("internal/liveness", "internal/fleet/reports", "internal/fleet/watchcache"), neverLinks: aboveFleetParts},
	"internal/fleet/inputs":          {may: decisions.and("generated/...", "internal/tolerant"), neverLinks: aboveFleetParts},
	"internal/fleet/rendering":       {may: decisions, never: clients, neverLinks: aboveFleetParts},
	"internal/fleet/watchcache":      {may: apiTypes.and("internal/fleet/rendering"), never: clients, neverLinks: aboveFleetParts},
	"internal/fleet/reports":         {may: decisions.and("internal/tolerant", "internal/fleet/rendering", "internal/fleet/watchcache"), never: clients, neverLinks: aboveFleetParts},
	"internal/secrets":               {may: apiTypes},
	"internal/nesting":               {},
	"internal/quickapply":            {may: apiTypes},

	// The agent.
	"agent":                           {may: apiTypes.and("internal/agent/...", "internal/textformat"), neverLinks: notOnNodes},
	"cmd/nodeconfig-agent":            {may: patterns{"agent", "internal/agent", "internal/version"}, neverLinks: notOnNodes},
	"internal/agent":                  {may: apiTypes.and("internal/agent/...", "internal/version"), neverLinks: notOnNodes},
	"internal/agent/atomicfile":       {},
	"internal/agent/check":            {may: patterns{"internal/agent/handler", "internal/agent/process", "internal/agent/settings"}},
	"internal/agent/cluster":          {may: apiTypes},
	"internal/agent/component":        {may: apiTypes.and("internal/agent/check", "internal/agent/cluster", "internal/agent/handler", "internal/agent/process", "internal/agent/state", "internal/textformat")},
	"internal/agent/handler":          {},
	"internal/agent/handler/command":  {may: handlerParts.and("internal/textformat")},
	"internal/agent/handler/file":     {may: handlerParts.and("internal/agent/engine", "internal/agent/resource/fsentry", "internal/textformat")},
	"internal/agent/handler/host":     {may: handlerParts.and("internal/agent/engine", "internal/agent/resource/...", "internal/hostconfig")},
	"internal/agent/engine":           {may: patterns{"internal/agent/handler", "internal/agent/state"}},
	"internal/agent/resource/fsentry": {may: patterns{"internal/agent/atomicfile", "internal/agent/engine", "internal/agent/state"}},
	"internal/agent/resource/module":  {may: patterns{"internal/agent/engine"}},
	"internal/agent/resource/sysctl":  {may: patterns{"internal/agent/engine"}},
	"internal/agent/resource/unit":    {may: patterns{"internal/agent/engine"}},
	"internal/agent/filewatch":        {},
	"internal/agent/handler/network":  {may: patterns{"internal/agent/engine", "internal/agent/handler", "internal/agent/state"}},
	"internal/agent/hostroot":         {},
	"internal/agent/process":          {},
	"internal/agent/settings":         {may: apiTypes.and("internal/textformat"), never: clients},
	"internal/agent/state":            {may: apiTypes.and("internal/agent/atomicfile")},

	// The plugin.
	"cmd/kubectl-nodeconfig":      {may: patterns{"internal/plugin"}, neverLinks: server.and(changesNodes...)},
	"internal/plugin":             {may: apiTypes.and("internal/plugin/...", "internal/hostconfig", "internal/nodestate/...", "internal/tolerant", "internal/version"), neverLinks: server},
	"internal/plugin/cluster":     {may: decisions.and("generated/...", "internal/nodestate/model", "internal/tolerant")},
	"internal/plugin/display":     {may: decisions.and("internal/nodestate/model", "internal/plugin/terminal"), pure: true},
	"internal/plugin/hostfiles":   {may: patterns{"internal/hostconfig"}, never: clients},
	"internal/plugin/hostpreview": {may: apiTypes.and("internal/hostconfig"), pure: true},
	"internal/plugin/manifest":    {may: apiTypes.and("artifacts", "internal/textformat", "internal/tolerant"), never: clients},
	"internal/plugin/preview":     {may: decisions.and("internal/nodestate/model", "internal/plugin/cluster", "internal/plugin/hostpreview", "internal/plugin/terminal", "internal/window"), pure: true},
	"internal/plugin/strict":      {may: decisions.and("internal/agent/settings", "internal/hostconfig", "internal/nodestate/model"), never: clients},
	"internal/plugin/doctor":      {may: decisions.and("artifacts", "internal/nodestate/model", "internal/plugin/cluster", "internal/plugin/installed", "internal/plugin/terminal", "internal/version")},
	"internal/plugin/installed":   {may: apiTypes},
	"internal/plugin/uninstall":   {may: decisions.and("internal/cordon", "internal/nodestate/model", "internal/plugin/cluster", "internal/plugin/installed", "internal/plugin/terminal")},
	"internal/plugin/ui":          {may: patterns{"internal/plugin/ui/live", "internal/plugin/ui/view"}},
	"internal/plugin/ui/live":     {may: api.and("internal/nodestate/model", "internal/plugin/cluster")},
	"internal/plugin/ui/view":     {may: decisions.and("internal/nodestate/model", "internal/plugin/terminal", "internal/plugin/ui/live"), pure: true},
	"internal/plugin/terminal":    {never: clients},

	// Development tools. They run the server as a process and never link it.
	"hack/bench":              {may: api.and("hack/internal/...", "hack/sandbox")},
	"hack/cmd/boundcrds":      {},
	"hack/cmd/dist":           {},
	"hack/cmd/genchart":       {},
	"hack/cmd/sandbox":        {may: apiTypes.and("hack/internal/simulated", "hack/sandbox", "internal/agent/settings")},
	"hack/internal/simulated": {may: api.and("hack/sandbox", "internal/agent/cluster", "internal/version")},
	"hack/internal/usage":     {},
	"hack/sandbox":            {may: api.and("artifacts", "internal/toolcache")},
	"hack/soak":               {may: api.and("hack/internal/...", "hack/sandbox")},

	// Test helpers, which import none of the code under test.
	"test/harness":                      {may: api.and("hack/sandbox")},
	"test/harness/scene":                {may: api.and("hack/sandbox", "test/harness")},
	"test/internal/undecodable":         {may: patterns{"test/harness"}},
	"test/internal/operatorcrds":        {may: patterns{"test/harness"}},
	"test/internal/realnodes":           {may: api.and("hack/sandbox", "test/harness/...", "test/internal/helm")},
	"test/internal/fencedriver":         {},
	"test/internal/fencedriver/standin": {may: patterns{"test/internal/fencedriver"}},
	"test/internal/helm":                {may: patterns{"internal/toolcache"}},
	"internal/toolcache":                {},
	"test/internal/released":            {may: patterns{"test/harness"}},

	// Packages that hold only tests.
	"apis":               {},
	"test/agent":         {},
	"test/chart":         {},
	"test/compatibility": {},
	"test/goapi":         {},
	"test/history":       {},
	"test/imports":       {},
	"test/install":       {},
	"test/isolation":     {},
	"test/liveness":      {},
	"test/maintenance":   {},
	"test/monitoring":    {},
	"test/nodes":         {},
	"test/operations":    {},
	"test/plugin":        {},
	"test/rollout":       {},
	"test/scenarios":     {},
	"test/secrets":       {},
	"test/serving":       {},
	"test/soak":          {},
	"test/ui":            {},
	"test/upgrade":       {},
}
