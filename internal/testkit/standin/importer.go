//go:build integration || bench || cluster

package standin

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// UpgradeStorageClass is the class that Harvester reserves for the volume of an upgrade's ISO.
const UpgradeStorageClass = "longhorn-static"

// Importer stands in for Harvester's image controller and CDI. Like them, it ignores
// spec.checksum.
type Importer struct {
	Reader client.Reader
	Writer client.Writer
	// Store puts the image's ISO where pods find it, and returns the ISO's size.
	Store func(ctx context.Context, image *unstructured.Unstructured) (size int64, err error)
	// Status, if not empty, is the YAML of a status to write in place of the real outcome.
	Status string
}

// Step imports one new VirtualMachineImage, if there is one, and reports whether it wrote a status.
func (i Importer) Step(ctx context.Context) (wrote bool, err error) {
	images := &unstructured.UnstructuredList{}
	images.SetAPIVersion("harvesterhci.io/v1beta1")
	images.SetKind("VirtualMachineImageList")
	if err := i.Reader.List(ctx, images, client.InNamespace(HarvesterNamespace)); err != nil {
		return false, err
	}
	for _, image := range images.Items {
		if conditions, _, _ := unstructured.NestedSlice(image.Object, "status", "conditions"); conditions != nil {
			continue
		}
		status := i.importImage(ctx, image.DeepCopy())
		if i.Status != "" {
			status = i.Status
		}
		patch, err := yaml.YAMLToJSON([]byte("status: " + status))
		if err != nil {
			return false, err
		}
		err = i.Writer.Patch(ctx, image.DeepCopy(), MergePatch(string(patch)))
		return err == nil, client.IgnoreNotFound(err)
	}
	return false, nil
}

// importImage returns the image's new status as YAML.
func (i Importer) importImage(ctx context.Context, image *unstructured.Unstructured) string {
	const failed = `{conditions: [{type: Imported, status: "False", message: %q}]}`
	isUpgradeImage := image.GetAnnotations()["harvesterhci.io/os-upgrade-image"] == "True" && Text(image, "spec", "backend") == "cdi"
	// An uploaded image is the user's, so only a download is checked for the manager's storage class.
	source, class := Text(image, "spec", "sourceType"), Text(image, "spec", "targetStorageClassName")
	if importable := source == "upload" || source == "download" && class == UpgradeStorageClass; !isUpgradeImage || !importable {
		return fmt.Sprintf(failed, "Harvester would not give this image a ReadWriteMany file system")
	}
	size, err := i.Store(ctx, image)
	if err != nil {
		return fmt.Sprintf(failed, err)
	}
	return fmt.Sprintf(`{size: %d, progress: 100, conditions: [{type: Imported, status: "True"}]}`, size)
}
