package secrets

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// How a pin is stored. It lacks the component label, so that no config can name it.
const (
	pinType          = corev1.SecretType("nodeconfig.dev/pin")
	pinPrefix        = "nodeconfig-pin-"
	pinLabel         = "nodeconfig.dev/pin-of"
	secretAnnotation = "nodeconfig.dev/secret"
	keyAnnotation    = "nodeconfig.dev/key"
	valueKey         = "value"
)

var pinName = regexp.MustCompile(`^` + pinPrefix + `([0-9a-f]{32})$`)

// Pin is one value of one key, copied for one component.
type Pin struct {
	ID        statev1alpha1.PinID
	Component string
	Of        configv1alpha1.SecretReference
	Created   time.Time
}

// pinOf reports false if the Secret is no pin.
func pinOf(secret *corev1.Secret) (Pin, bool) {
	match := pinName.FindStringSubmatch(secret.Name)
	if match == nil || secret.Type != pinType || secret.Labels[pinLabel] == "" {
		return Pin{}, false
	}
	return Pin{
		ID: statev1alpha1.PinID(match[1]), Component: secret.Labels[pinLabel], Created: secret.CreationTimestamp.Time,
		Of: configv1alpha1.SecretReference{Name: secret.Annotations[secretAnnotation], Key: secret.Annotations[keyAnnotation]},
	}, true
}

func nameOf(id statev1alpha1.PinID) string { return pinPrefix + string(id) }

func newID() statev1alpha1.PinID {
	var random [16]byte
	_, _ = rand.Read(random[:]) // it never fails
	return statev1alpha1.PinID(hex.EncodeToString(random[:]))
}

func newPin(id statev1alpha1.PinID, value Value) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: nameOf(id), Namespace: configv1alpha1.SecretsNamespace,
			Labels:      map[string]string{pinLabel: value.component},
			Annotations: map[string]string{secretAnnotation: value.of.Name, keyAnnotation: value.of.Key},
		},
		Type: pinType, Immutable: new(true), Data: map[string][]byte{valueKey: value.data},
	}
}

// unlogged keeps client-go from logging a request, whose body it prints at high verbosity.
func unlogged(ctx context.Context) context.Context { return klog.NewContext(ctx, klog.Logger{}) }
