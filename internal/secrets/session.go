package secrets

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// A write waits until the cache has it, so that the next step does not repeat it.
const (
	cachePoll    = 5 * time.Millisecond
	cacheTimeout = 5 * time.Second
)

// Value is the value of a key that a component may use. It cannot be read from outside.
type Value struct {
	component string
	of        configv1alpha1.SecretReference
	data      []byte
}

// Session is the store as one component sees it in one step. It reads each Secret
// once, so that keys which changed together are pinned together.
type Session struct {
	client    Client
	state     *state
	component string
	// read has nil for a Secret that does not exist.
	read map[string]*corev1.Secret
}

// Session returns a new session, which is not safe for concurrent use.
func (s *Store) Session(component string) *Session {
	return &Session{client: s.client, state: s.state.Load(), component: component, read: map[string]*corev1.Secret{}}
}

func (s *Session) cached(name string) *corev1.Secret {
	obj, _, _ := s.state.secrets.GetByKey(configv1alpha1.SecretsNamespace + "/" + name) // the cache never fails
	secret, _ := obj.(*corev1.Secret)
	return secret
}

// Value returns the current value of a key. An error says why the component cannot
// use it, and what to do. It says nothing about the content of another component's Secret.
func (s *Session) Value(reference configv1alpha1.SecretReference) (Value, error) {
	if s.state.err != nil {
		return Value{}, s.state.err
	}
	secret, known := s.read[reference.Name]
	if !known {
		secret = s.cached(reference.Name)
		s.read[reference.Name] = secret
	}
	subject := "the Secret " + configv1alpha1.SecretsNamespace + "/" + reference.Name
	label := configv1alpha1.ComponentLabel + "=" + s.component
	switch {
	case secret == nil:
		return Value{}, fmt.Errorf("%s does not exist; create it with the label %s", subject, label)
	case secret.Type == pinType:
		return Value{}, fmt.Errorf("%s is a copy that the server made; name the original", subject)
	case secret.Labels[configv1alpha1.ComponentLabel] == "":
		return Value{}, fmt.Errorf("%s lacks the label %s; add it if this component may have the Secret", subject, label)
	case secret.Labels[configv1alpha1.ComponentLabel] != s.component:
		return Value{}, fmt.Errorf("%s is labelled for another component; name one with the label %s", subject, label)
	}
	data, ok := secret.Data[reference.Key]
	if !ok {
		return Value{}, fmt.Errorf("%s has no key %s; add it, or correct the key", subject, reference.Key)
	}
	return Value{component: s.component, of: reference, data: data}, nil
}

// Pins returns the component's pins, or none while the Secrets cannot be read.
func (s *Session) Pins() []Pin { return s.pinsWhere(func(Pin, []byte) bool { return true }) }

// PinsOf returns the pins that hold the value, sorted by ID. There is more than one
// only after a race between leaders, or a restore.
func (s *Session) PinsOf(value Value) []Pin {
	return s.pinsWhere(func(pin Pin, data []byte) bool { return pin.Of == value.of && bytes.Equal(data, value.data) })
}

func (s *Session) pinsWhere(matches func(pin Pin, data []byte) bool) (pins []Pin) {
	if s.state.err != nil {
		return nil
	}
	objects, _ := s.state.secrets.ByIndex(pinsByComponent, s.component) // the index exists
	for _, obj := range objects {
		secret := obj.(*corev1.Secret)
		if pin, _ := pinOf(secret); secret.DeletionTimestamp == nil && matches(pin, secret.Data[valueKey]) {
			pins = append(pins, pin)
		}
	}
	slices.SortFunc(pins, func(a, b Pin) int { return cmp.Compare(a.ID, b.ID) })
	return pins
}

// CreatePin copies the value under a new ID.
func (s *Session) CreatePin(ctx context.Context, value Value) (statev1alpha1.PinID, error) {
	id := newID()
	_, err := s.client.Create(unlogged(ctx), newPin(id, value), metav1.CreateOptions{})
	if err == nil {
		err = s.awaitCache(ctx, id, true)
	}
	if err != nil {
		// Each attempt has another ID, which would rewrite the status that quotes this error.
		return "", fmt.Errorf("copying key %s of the Secret %s/%s: %s",
			value.of.Key, configv1alpha1.SecretsNamespace, value.of.Name, strings.ReplaceAll(err.Error(), string(id), "ID"))
	}
	return id, nil
}

// DeletePin deletes one of the component's pins.
func (s *Session) DeletePin(ctx context.Context, id statev1alpha1.PinID) error {
	err := s.client.Delete(unlogged(ctx), nameOf(id), metav1.DeleteOptions{})
	if err == nil || apierrors.IsNotFound(err) {
		err = s.awaitCache(ctx, id, false)
	}
	if err != nil {
		return fmt.Errorf("pruning the Secret %s/%s: %w", configv1alpha1.SecretsNamespace, nameOf(id), err)
	}
	return nil
}

func (s *Session) awaitCache(ctx context.Context, id statev1alpha1.PinID, exists bool) error {
	err := wait.PollUntilContextTimeout(ctx, cachePoll, cacheTimeout, true, func(context.Context) (bool, error) {
		secret := s.cached(nameOf(id))
		return exists == (secret != nil && secret.DeletionTimestamp == nil), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the watch of Secrets to show the write: %w", err)
	}
	return nil
}
