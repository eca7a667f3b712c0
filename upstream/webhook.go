package main

import (
	"context"
	"crypto/tls"
	"net/http"
	"path/filepath"
	"time"

	"github.com/harvester/harvester/pkg/webhook/clients"
	"github.com/harvester/harvester/pkg/webhook/config"
	"github.com/harvester/harvester/pkg/webhook/indexeres"
	"github.com/harvester/harvester/pkg/webhook/resources/addon"
	"github.com/harvester/harvester/pkg/webhook/resources/upgrade"
	"github.com/harvester/harvester/pkg/webhook/types"
	corecontrollers "github.com/rancher/wrangler/v3/pkg/generated/controllers/core/v1"
	"github.com/rancher/wrangler/v3/pkg/webhook"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

const requestTimeout = 30 * time.Second

// validators serves Harvester's validation of Upgrades, and of the deletion of Addons.
type validators struct {
	cluster *rest.Config
	// apiServerIP is where the validator reads the API servers' certificate, on port 6443.
	apiServerIP string
}

func (v validators) serve(address, certificateDir string) error {
	server := &http.Server{Addr: address, Handler: v, ReadHeaderTimeout: requestTimeout}
	return server.ListenAndServeTLS(filepath.Join(certificateDir, "tls.crt"), filepath.Join(certificateDir, "tls.key"))
}

// ServeHTTP fills new caches for each request. A test changes the cluster and asks at once, and
// could not tell a verdict from that of a cache that lags.
func (v validators) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	router, err := v.router(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	router.ServeHTTP(w, r)
}

func (v validators) router(ctx context.Context) (*webhook.Router, error) {
	c, err := clients.New(ctx, v.cluster, 1, false)
	if err != nil {
		return nil, err
	}
	indexeres.RegisterIndexers(c)
	harvester, kubevirt, capi := c.HarvesterFactory.Harvesterhci().V1beta1(), c.KubevirtFactory.Kubevirt().V1(), c.ClusterFactory.Cluster().V1beta1()
	//nolint:gosec // Harvester does not verify the kubelets' certificates either.
	kubelets := &http.Client{Timeout: requestTimeout, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

	router := webhook.NewRouter()
	for kind, validator := range map[string]types.Validator{
		"Upgrade": upgrade.NewValidator(
			harvester.Upgrade().Cache(), harvester.Addon().Cache(), c.Core.Node().Cache(), c.LonghornFactory.Longhorn().V1beta2().Volume().Cache(),
			capi.Cluster().Cache(), capi.Machine().Cache(), c.RancherManagementFactory.Management().V3().ManagedChart().Cache(),
			harvester.Version().Cache(), harvester.VirtualMachineBackup().Cache(), harvester.ScheduleVMBackup().Cache(), harvester.Setting().Cache(),
			kubevirt.VirtualMachine().Cache(), kubevirt.VirtualMachineInstance().Cache(), loopbackEndpoints{ip: v.apiServerIP}, kubelets),
		// The rule for deleting an Addon reads no cache.
		"Addon": addon.NewValidator(nil, nil, nil, nil, nil, nil, nil, nil, nil, nil),
	} {
		resource := validator.Resource()
		handler := types.NewAdmissionHandler(types.NewValidatorAdapter(validator), types.AdmissionTypeValidation, &config.Options{})
		router.Kind(kind).Group(resource.APIGroup).Type(resource.ObjectType).Handle(handler)
	}
	return router, c.Start(ctx)
}

// loopbackEndpoints stands in for the Endpoints of the API servers, in which Kubernetes allows no
// loopback address. The validator calls only Get.
type loopbackEndpoints struct {
	corecontrollers.EndpointsCache
	ip string
}

func (e loopbackEndpoints) Get(_, _ string) (*corev1.Endpoints, error) {
	return &corev1.Endpoints{Subsets: []corev1.EndpointSubset{{Addresses: []corev1.EndpointAddress{{IP: e.ip}}}}}, nil
}
