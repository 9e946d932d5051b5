package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	openapinamer "k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/features"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/apiserver/pkg/util/compatibility"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/apiserver/internal/proxied"
	"nodeconfig.dev/nodeconfig/apiserver/internal/serving"
	"nodeconfig.dev/nodeconfig/apiserver/internal/servingcert"
	"nodeconfig.dev/nodeconfig/generated/openapi"
	"nodeconfig.dev/nodeconfig/internal/fleet"
	"nodeconfig.dev/nodeconfig/internal/nesting"
	"nodeconfig.dev/nodeconfig/internal/quickapply"
	"nodeconfig.dev/nodeconfig/internal/reconciler"
	"nodeconfig.dev/nodeconfig/registry/nodeconfig"
)

// server is one replica.
type server struct {
	cluster    *rest.Config
	view       *fleet.View
	api        *genericapiserver.GenericAPIServer
	reconciler reconciler.Options
	// certificate is nil when the user supplies one.
	certificate *servingcert.Rotator
}

func newServer(o *options) (*server, error) {
	s := &server{}
	var err error
	if s.cluster, err = o.clusterConfig(); err != nil {
		return nil, err
	}
	if s.reconciler, err = o.reconcilerOptions(); err != nil {
		return nil, err
	}
	o.fleet.Namespace = o.reconciler.Namespace
	if s.view, err = fleet.New(s.cluster, o.fleet); err != nil {
		return nil, err
	}
	s.reconciler.Heartbeats = s.view.Heartbeats
	if o.serving.ServerCert.CertKey.CertFile == "" {
		if s.certificate, err = servingcert.NewRotator(s.cluster, o.reconciler.Namespace, o.certValidity); err != nil {
			return nil, err
		}
		o.serving.ServerCert.GeneratedCert = s.certificate
	}

	scheme := servingScheme()
	codecs := newCodecs(scheme)
	config, err := s.apiConfig(o, codecs)
	if err != nil {
		return nil, err
	}
	if s.api, err = config.New("nodeconfig-apiserver", genericapiserver.NewEmptyDelegate()); err != nil {
		return nil, err
	}
	group := genericapiserver.NewDefaultAPIGroupInfo(v1alpha1.GroupName, scheme, runtime.NewParameterCodec(scheme), codecs)
	group.NegotiatedSerializer = newTextCodecs(codecs)
	group.VersionedResourcesStorageMap[v1alpha1.SchemeGroupVersion.Version] = nodeconfig.NewStorage(s.view)
	if err := s.api.InstallAPIGroup(&group); err != nil {
		return nil, fmt.Errorf("install %s: %w", v1alpha1.GroupName, err)
	}
	return s, nil
}

func (s *server) apiConfig(o *options, codecs serializer.CodecFactory) (genericapiserver.CompletedConfig, error) {
	var none genericapiserver.CompletedConfig
	client, err := kubernetes.NewForConfig(s.cluster)
	if err != nil {
		return none, err
	}

	if err := utilfeature.DefaultMutableFeatureGate.SetFromMap(map[string]bool{
		// This would compress each small event of every agent's watch on its own, at a
		// cost of half the CPU for serving it and a megabyte for each flush.
		string(features.WatchListCompression): false,
		// See limitShallowWatches.
		string(features.APIServingWithRoutine): true,
	}); err != nil {
		return none, err
	}
	config := genericapiserver.NewConfig(codecs)
	config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	config.ShutdownDelayDuration = o.shutdownDelay
	config.ShutdownWatchTerminationGracePeriod = o.watchDrain
	config.BuildHandlerChainFunc = func(api http.Handler, c *genericapiserver.Config) http.Handler {
		api = withVersion(quickapply.Recognize(api))
		api = s.view.Heartbeats.Handler(api, c.Authorization.Authorizer)
		api = limitShallowWatches(api, c)
		return genericapiserver.DefaultBuildHandlerChain(nesting.LimitRequests(api, c.MaxRequestBodyBytes, c.Serializer, refuseOversizedReports), c)
	}

	namer := openapinamer.NewDefinitionNamer(publishedScheme())
	config.OpenAPIConfig = genericapiserver.DefaultOpenAPIConfig(openapi.GetOpenAPIDefinitions, namer)
	config.OpenAPIConfig.Info.Title = "nodeconfig"
	config.OpenAPIV3Config = genericapiserver.DefaultOpenAPIV3Config(openapi.GetOpenAPIDefinitions, namer)
	config.OpenAPIV3Config.Info.Title = "nodeconfig"

	if err := o.serving.ApplyToConfig(config); err != nil {
		return none, err
	}
	o.authentication.RemoteKubeConfigFile = o.kubeconfig
	if err := o.authentication.ApplyTo(&config.Authentication, config.SecureServing, config.OpenAPIConfig); err != nil {
		return none, err
	}
	config.Authentication.Authenticator = proxied.Mark(
		proxied.RememberCertificate(config.Authentication.Authenticator, config.Authentication.RequestHeaderConfig, clock.RealClock{}))
	if config.Authorization.Authorizer, err = newAuthorizer(o, s.cluster); err != nil {
		return none, err
	}
	if err := o.audit.ApplyTo(config); err != nil {
		return none, err
	}
	flowControlInformers := informers.NewSharedInformerFactory(client, 0)
	if err := o.features.ApplyTo(config, client, flowControlInformers); err != nil {
		return none, err
	}

	// These affect readiness only: a restart would fix none of them.
	config.AddReadyzChecks(
		healthz.NamedCheck("fleet-synced", func(*http.Request) error { return s.view.Synced() }),
		healthz.NamedCheck("host-reachable", func(*http.Request) error { return s.view.Reachable() }),
		requestHeaderCheck(config.Authentication),
	)
	return config.Complete(flowControlInformers), nil
}

// requestHeaderCheck fails until the aggregator's CA has been read, which happens
// in the background. Before that, every proxied request would be anonymous.
func requestHeaderCheck(authentication genericapiserver.AuthenticationInfo) healthz.HealthChecker {
	return healthz.NamedCheck("request-header-ca", func(*http.Request) error {
		if c := authentication.RequestHeaderConfig; c != nil && len(c.CAContentProvider.CurrentCABundleContent()) == 0 {
			return errors.New("no requestheader-client-ca-file in the ConfigMap kube-system/extension-apiserver-authentication yet; " +
				"if this lasts, enable kube-apiserver's aggregation layer")
		}
		return nil
	})
}

// run serves until ctx ends. The reconciler then gives up its lease at once,
// while the view and the certificate stay current until the last watch has drained.
func (s *server) run(ctx context.Context) error {
	var background sync.WaitGroup
	defer background.Wait()
	untilDrained, drained := context.WithCancel(context.WithoutCancel(ctx))
	defer drained()

	background.Go(func() { s.view.Run(untilDrained) })
	if s.certificate != nil {
		if err := s.certificate.Load(ctx); err != nil {
			return err
		}
		background.Go(func() { s.certificate.Run(untilDrained) })
	}
	if err := serving.TakeOver(untilDrained, s.api); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.api.PrepareRun().RunWithContext(ctx) })
	group.Go(func() error { return reconciler.Run(ctx, s.cluster, s.view, s.reconciler) })
	return group.Wait()
}
