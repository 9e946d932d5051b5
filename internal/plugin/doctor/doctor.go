package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/cluster"
	"nodeconfig.dev/nodeconfig/internal/plugin/installed"
	"nodeconfig.dev/nodeconfig/internal/version"
)

// requestTimeout outlasts kube-apiserver's own attempt to connect to a server that drops packets.
const requestTimeout = 40 * time.Second

const applyAgain = "apply the manifests again, or run helm upgrade"

// answer is what a request gave.
type answer[T any] struct {
	value T
	err   error
}

// exam has the clients, and what several checks need.
type exam struct {
	kube    kubernetes.Interface
	dynamic dynamic.Interface
	own     *cluster.Client

	pluginVersion, kubernetesVersion string
	// namespace is the server's.
	namespace  string
	apiService answer[apiService]
	// deployment has a nil value if it cannot be read.
	deployment answer[*appsv1.Deployment]
	// server has the version of the replica that answered through kube-apiserver, if it tells one.
	server   answer[string]
	snapshot answer[*model.Snapshot]
}

// Examine runs every check. It fails only if kube-apiserver does not answer.
func Examine(ctx context.Context, config *rest.Config, pluginVersion string) (*Report, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Timeout = -1, cmp.Or(config.Timeout, requestTimeout)
	e := &exam{pluginVersion: pluginVersion}
	var errs [3]error
	e.kube, errs[0] = kubernetes.NewForConfig(config)
	e.dynamic, errs[1] = dynamic.NewForConfig(config)
	e.own, errs[2] = cluster.NewClient(config)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	info, err := e.kube.Discovery().ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("kube-apiserver does not answer: %w; check the context, your credentials and the network", err)
	}
	e.kubernetesVersion = info.GitVersion
	e.apiService.err = e.get(ctx, installed.APIServices, installed.APIService, &e.apiService.value)
	e.namespace = cmp.Or(e.apiService.value.Spec.Service.Namespace, installed.ServerNamespace)
	if deployment, err := e.kube.AppsV1().Deployments(e.namespace).Get(ctx, installed.Server, metav1.GetOptions{}); err == nil {
		e.deployment.value = deployment
	} else {
		e.deployment.err = err
	}
	e.server.value, e.server.err = probe(ctx, config)
	missing, err := e.missingResources(ctx)
	if err != nil {
		return nil, err
	}
	if shipped, _ := shippedCRDs(); len(missing) == len(shipped) && apierrors.IsNotFound(e.server.err) {
		return &Report{Findings: []Finding{{"aggregation", Problem, "nodeconfig is not installed in the cluster at " + config.Host, "check the context, or install it"}}}, nil
	}
	e.snapshot.value, e.snapshot.err = e.own.Load(ctx, "")

	checks := []struct {
		findings
		run func(context.Context, *findings)
	}{
		{findings{check: "aggregation"}, e.checkAggregation},
		{findings{check: "server"}, e.checkServer},
		{findings{check: "certificates"}, e.checkCertificates},
		{findings{check: "rights"}, e.checkRights},
		{findings{check: "versions"}, func(ctx context.Context, f *findings) { e.checkVersions(ctx, f, missing) }},
		{findings{check: "agents"}, e.checkAgents},
	}
	var running sync.WaitGroup
	for i := range checks {
		running.Go(func() { checks[i].run(ctx, &checks[i].findings) })
	}
	running.Wait()
	report := &Report{}
	for _, check := range checks {
		report.Findings = append(report.Findings, check.all...)
	}
	return report, nil
}

// get reads a cluster-scoped object that has no typed client.
func (e *exam) get(ctx context.Context, resource schema.GroupVersionResource, name string, into any) error {
	object, err := e.dynamic.Resource(resource).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, into)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// probe asks the server for its discovery document, which every user may read.
func probe(ctx context.Context, config *rest.Config) (serverVersion string, err error) {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(request)
			if err == nil {
				serverVersion = response.Header.Get(version.Header)
			}
			return response, err
		})
	})
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return "", err
	}
	err = discover(ctx, kube, nodeconfigv1alpha1.SchemeGroupVersion.String()).Error()
	// client-go replaces kube-apiserver's own account of a failed connection with a general text.
	if cause, ok := apierrors.StatusCause(err, metav1.CauseTypeUnexpectedServerResponse); ok && cause.Message != "unknown" {
		err = fmt.Errorf("%w: %s", err, cause.Message)
	}
	return serverVersion, err
}

func discover(ctx context.Context, kube kubernetes.Interface, groupVersion string) rest.Result {
	return kube.Discovery().RESTClient().Get().AbsPath("/apis", groupVersion).MaxRetries(0).Do(ctx)
}
