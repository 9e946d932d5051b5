package serving

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"

	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/klog/v2"
)

// newTLSConfig honours the --tls flags, and follows the certificates and client CAs until ctx ends.
func newTLSConfig(ctx context.Context, info *genericapiserver.SecureServingInfo) *tls.Config {
	config := &tls.Config{ //nolint:gosec // --tls-min-version may ask for less.
		MinVersion: cmp.Or(info.MinTLSVersion, tls.VersionTLS12), CipherSuites: info.CipherSuites, CurvePreferences: info.CurvePreferences,
		NextProtos: []string{"h2", "http/1.1"},
		ClientAuth: tls.RequestClientCert, // Authentication verifies it.
	}
	certificates := dynamiccertificates.NewDynamicServingCertificateController(config, info.ClientCA, info.Cert, info.SNICerts, nil)
	config.GetConfigForClient = certificates.GetConfigForClient

	sources := []dynamiccertificates.Notifier{info.Cert, info.ClientCA}
	for _, cert := range info.SNICerts {
		sources = append(sources, cert)
	}
	var failures []error
	for _, source := range sources {
		if source != nil {
			source.AddListener(certificates)
		}
		if runner, ok := source.(dynamiccertificates.ControllerRunner); ok {
			failures = append(failures, runner.RunOnce(ctx))
			go runner.Run(ctx, 1)
		}
	}
	if err := errors.Join(append(failures, certificates.RunOnce())...); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot load the certificates yet, will retry")
	}
	go certificates.Run(1, ctx.Done())
	return config
}
