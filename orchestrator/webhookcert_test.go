//go:build integration

package orchestrator_test

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/webhookcert"
)

func TestWebhookCertificateIsRenewedAndShared(t *testing.T) {
	const host = "hooks.harvester-system.svc"
	s := newScene(t, 1)
	s.InstallWebhooks(1)
	chain, key, err := certutil.GenerateSelfSignedCertKeyWithOptions(certutil.SelfSignedCertKeyOptions{Host: host, MaxAge: 48 * time.Hour})
	require.NoError(t, err)
	s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: ageing, namespace: harvester-system}, stringData: {tls.crt: %q, tls.key: %q}}", chain, key)
	serve := func() *x509.Certificate {
		keeper := &webhookcert.Keeper{Client: s.Client, Namespace: "harvester-system", Service: "hooks", Secret: "ageing", Configuration: "upgrade-manager"}
		require.Error(t, keeper.Ready(nil))
		require.NoError(t, keeper.Sync(t.Context()))
		certificate, err := keeper.Certificate(nil)
		require.NoError(t, err)
		return certificate.Leaf
	}
	renewed := serve()
	assert.Equal(t, renewed.Raw, serve().Raw, "a second replica takes the first one's certificate")

	var configuration registrationv1.ValidatingWebhookConfiguration
	require.NoError(t, s.Client.Get(t.Context(), client.ObjectKey{Name: "upgrade-manager"}, &configuration))
	trusted, err := certutil.NewPoolFromBytes(configuration.Webhooks[1].ClientConfig.CABundle)
	require.NoError(t, err)
	_, err = renewed.Verify(x509.VerifyOptions{Roots: trusted, DNSName: host, CurrentTime: time.Now().AddDate(2, 0, 0)})
	assert.NoError(t, err)
	old, err := certutil.ParseCertsPEM(chain)
	require.NoError(t, err)
	_, err = old[0].Verify(x509.VerifyOptions{Roots: trusted, DNSName: host})
	assert.NoError(t, err, "a replica that still serves the old certificate stays trusted")
}
