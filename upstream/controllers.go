package main

import (
	"context"
	"errors"

	"github.com/harvester/harvester/pkg/config"
	"github.com/harvester/harvester/pkg/controller/master/node"
	"github.com/harvester/harvester/pkg/controller/master/upgrade"
	"github.com/harvester/harvester/pkg/settings"
	"github.com/harvester/harvester/pkg/util"
	"github.com/rancher/lasso/pkg/controller"
	"github.com/rancher/rancher/pkg/controllers/capr/machinedrain"
	capi "github.com/rancher/rancher/pkg/generated/controllers/cluster.x-k8s.io/v1beta1"
	"github.com/rancher/rancher/pkg/wrangler"
	"github.com/rancher/wrangler/v3/pkg/generic"
	"github.com/rancher/wrangler/v3/pkg/schemes"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
)

const workers = 4

// startControllers starts Harvester's node-down and upgrade controllers, and Rancher's
// machine-drain controller. It returns once their caches are full.
func startControllers(ctx context.Context, cluster *rest.Config) error {
	// The upgrade controller would otherwise ask a server on the internet for new releases.
	if err := settings.UpgradeCheckerEnabled.Set("false"); err != nil {
		return err
	}
	// The node-down controller panics if its cache shows a node's new taint before the condition that
	// it writes next. Harvester's pod would restart, and here the worker does.
	utilruntime.ReallyCrash = false
	factory, err := controller.NewSharedControllerFactoryFromConfig(cluster, schemes.All)
	if err != nil {
		return err
	}
	ctx, scaled, err := config.SetupScaled(ctx, cluster, &generic.FactoryOptions{SharedControllerFactory: factory})
	if err != nil {
		return err
	}
	harvester, options := scaled.Management, config.Options{Namespace: util.HarvesterSystemNamespaceName, HCIMode: true}
	if err := errors.Join(node.DownRegister(ctx, harvester, options), upgrade.Register(ctx, harvester, options)); err != nil {
		return err
	}
	machinedrain.Register(ctx, &wrangler.Context{CAPI: capi.New(factory), Core: harvester.CoreFactory.Core().V1()})
	return factory.Start(ctx, workers)
}
