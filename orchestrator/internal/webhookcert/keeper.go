// Package webhookcert gives the webhooks a certificate that the API server trusts,
// without cert-manager. Replicas share it through a Secret.
package webhookcert

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	lifetime    = 5 * 365 * 24 * time.Hour
	renewBefore = 365 * 24 * time.Hour
	// syncInterval bounds how long a caBundle stays missing after a chart upgrade resets it.
	syncInterval  = 30 * time.Second
	retryInterval = time.Second
	// previousKey keeps the last certificate trusted until every replica serves the new one.
	previousKey = "previous.crt"
)

// Keeper makes, renews and publishes the certificate. Its client must not be a cache.
type Keeper struct {
	Client client.Client
	// Namespace holds the Service and the Secret.
	Namespace, Service, Secret string
	// Configuration names both the mutating and the validating webhook configuration.
	Configuration string

	current atomic.Pointer[tls.Certificate]
}

// Certificate serves as tls.Config.GetCertificate.
func (k *Keeper) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if certificate := k.current.Load(); certificate != nil {
		return certificate, nil
	}
	return nil, errors.New("the webhook certificate is not published yet")
}

// Ready is a readiness check.
func (k *Keeper) Ready(*http.Request) error {
	_, err := k.Certificate(nil)
	return err
}

// NeedLeaderElection is false because every replica serves the webhooks.
func (*Keeper) NeedLeaderElection() bool { return false }

// Start calls Sync at intervals until the context ends.
func (k *Keeper) Start(ctx context.Context) error {
	for {
		pause := syncInterval
		if err := k.Sync(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Info("the webhook certificate is not in place yet", "cause", err.Error())
			pause = retryInterval
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// Sync makes sure that the Secret holds a valid certificate that the API server trusts.
func (k *Keeper) Sync(ctx context.Context) error {
	secret := &corev1.Secret{}
	secret.Namespace, secret.Name = k.Namespace, k.Secret
	if err := k.Client.Get(ctx, client.ObjectKeyFromObject(secret), secret); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	certificate, err := k.load(secret)
	if err != nil {
		if err := k.renew(ctx, secret); err != nil {
			return fmt.Errorf("write Secret %s: %w", k.Secret, err)
		}
		if certificate, err = k.load(secret); err != nil {
			return err
		}
	}
	if err := k.publish(ctx, bytes.Join([][]byte{secret.Data[corev1.TLSCertKey], secret.Data[previousKey]}, nil)); err != nil {
		return fmt.Errorf("webhook configuration %s: %w", k.Configuration, err)
	}
	k.current.Store(&certificate)
	return nil
}

func (k *Keeper) host() string { return k.Service + "." + k.Namespace + ".svc" }

func (k *Keeper) load(secret *corev1.Secret) (tls.Certificate, error) {
	certificate, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return certificate, err
	}
	if time.Until(certificate.Leaf.NotAfter) < renewBefore {
		return certificate, errors.New("the certificate is due for renewal")
	}
	return certificate, certificate.Leaf.VerifyHostname(k.host())
}

func (k *Keeper) renew(ctx context.Context, secret *corev1.Secret) error {
	chain, key, err := certutil.GenerateSelfSignedCertKeyWithOptions(certutil.SelfSignedCertKeyOptions{Host: k.host(), MaxAge: lifetime})
	if err != nil {
		return err
	}
	previous := secret.Data[corev1.TLSCertKey]
	secret.Data = map[string][]byte{corev1.TLSCertKey: chain, corev1.TLSPrivateKeyKey: key}
	if _, err := certutil.ParseCertsPEM(previous); err == nil {
		secret.Data[previousKey] = previous
	}
	if secret.ResourceVersion == "" {
		return k.Client.Create(ctx, secret)
	}
	return k.Client.Update(ctx, secret)
}

func (k *Keeper) publish(ctx context.Context, bundle []byte) error {
	var mutating registrationv1.MutatingWebhookConfiguration
	var validating registrationv1.ValidatingWebhookConfiguration
	key := client.ObjectKey{Name: k.Configuration}
	if err := errors.Join(k.Client.Get(ctx, key, &mutating), k.Client.Get(ctx, key, &validating)); err != nil {
		return err
	}
	stale := map[client.Object]bool{}
	trust := func(owner client.Object, config *registrationv1.WebhookClientConfig) {
		if !bytes.Equal(config.CABundle, bundle) {
			config.CABundle, stale[owner] = bundle, true
		}
	}
	for i := range mutating.Webhooks {
		trust(&mutating, &mutating.Webhooks[i].ClientConfig)
	}
	for i := range validating.Webhooks {
		trust(&validating, &validating.Webhooks[i].ClientConfig)
	}
	for configuration := range stale {
		if err := k.Client.Update(ctx, configuration); err != nil {
			return err
		}
	}
	return nil
}
