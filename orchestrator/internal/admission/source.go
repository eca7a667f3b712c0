package admission

import (
	"context"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// SuppliedImage returns the VirtualMachineImage that spec.image names. It returns an InvalidPlan
// failure if the image does not exist or the repo cannot mount it.
func SuppliedImage(ctx context.Context, reader client.Reader, name string) (*harvester.Image, error) {
	if strings.Contains(name, "/") {
		return nil, upgradeplan.InvalidPlan.Errorf("spec.image %q must be the bare name of a VirtualMachineImage in %s", name, harvester.Namespace)
	}
	image, err := harvester.Images.Find(ctx, reader, name)
	if err != nil {
		return nil, err
	}
	if image == nil {
		return nil, upgradeplan.InvalidPlan.Errorf("VirtualMachineImage %s does not exist in %s; upload the ISO first", name, harvester.Namespace)
	}
	if err := image.CheckMountable(); err != nil {
		return nil, upgradeplan.InvalidPlan.Errorf("%v", err)
	}
	return image, nil
}

// FindVersion returns the Version that spec.version names. It returns an InvalidPlan failure if
// the Version does not exist.
func FindVersion(ctx context.Context, reader client.Reader, name string) (*harvester.Version, error) {
	version, err := harvester.Versions.Find(ctx, reader, name)
	if err == nil && version == nil {
		return nil, upgradeplan.InvalidPlan.Errorf("Version %s does not exist in %s; create it from the release's version.yaml", name, harvester.Namespace)
	}
	return version, err
}
