// Package planclient does what an operator does with UpgradePlans from outside the controller:
// it checks, starts, finds, watches, pauses, resumes and aborts them, and reads their records.
package planclient

import (
	"context"
	"net"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Client works with the plans of one cluster.
type Client struct {
	// Dial connects to the API servers to read their certificates. Nil means a plain dialer.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// ISOClient is the client with which a dry run reads the ISO. Nil means a default one.
	ISOClient *http.Client

	api  client.Client
	core rest.Interface
}

// New returns a client of the cluster.
func New(cluster *rest.Config) (*Client, error) {
	scheme, kinds := runtime.NewScheme(), runtime.NewSchemeBuilder(clientscheme.AddToScheme, upgradeplan.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return nil, err
	}
	api, err := client.New(cluster, client.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	core, err := typedcorev1.NewForConfig(cluster)
	if err != nil {
		return nil, err
	}
	return &Client{api: api, core: core.RESTClient()}, nil
}
