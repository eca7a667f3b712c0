//go:build cluster

package standin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// CDI grows disk.img to the volume's size, and writes it as its own user with root's group.
	volumeGrowth  = 3<<20 + 512
	importerUser  = 107
	importerGroup = 0
	diskImageMode = 0o660

	upgradeStorageClass = "longhorn-static"
)

// importImages plays Harvester's image controller and CDI: it downloads each new
// VirtualMachineImage into a volume of the same name. Like them, it ignores spec.checksum.
func (h *Harvester) importImages(ctx context.Context) error {
	images := &unstructured.UnstructuredList{}
	images.SetAPIVersion("harvesterhci.io/v1beta1")
	images.SetKind("VirtualMachineImageList")
	if err := h.api.List(ctx, images, client.InNamespace(harvesterNamespace)); err != nil {
		return err
	}
	for _, image := range images.Items {
		if _, seen := image.Object["status"]; seen {
			continue
		}
		size, err := h.importImage(ctx, &image)
		status := fmt.Sprintf(`{"size": %d, "progress": 100, "conditions": [{"type": "Imported", "status": "True"}]}`, size)
		if err != nil {
			status = fmt.Sprintf(`{"conditions": [{"type": "Imported", "status": "False", "message": %q}]}`, err)
		}
		if err := h.api.Patch(ctx, &image, mergePatch(`{"status":`+status+`}`)); err != nil {
			return err
		}
	}
	return nil
}

func (h *Harvester) importImage(ctx context.Context, image *unstructured.Unstructured) (size int64, err error) {
	if image.GetAnnotations()["harvesterhci.io/os-upgrade-image"] != "True" ||
		Text(image, "spec", "backend") != "cdi" ||
		Text(image, "spec", "sourceType") != "download" ||
		Text(image, "spec", "targetStorageClassName") != upgradeStorageClass {
		return 0, errors.New("Harvester would not give this image a ReadWriteMany file system")
	}
	dir := filepath.Join(h.cluster.Dir, "volumes", string(image.GetUID()))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return 0, err
	}
	if size, err = h.download(ctx, Text(image, "spec", "url"), filepath.Join(dir, "disk.img")); err != nil {
		return 0, err
	}
	return size, h.createVolume(ctx, image, dir, size+volumeGrowth)
}

func (h *Harvester) download(ctx context.Context, url, path string) (size int64, err error) {
	head, err := h.request(ctx, http.MethodHead, url)
	if err != nil {
		return 0, err
	}
	defer head.Body.Close()
	if head.ContentLength <= 0 {
		return 0, fmt.Errorf("HEAD %s: no Content-Length", url)
	}
	response, err := h.request(ctx, http.MethodGet, url)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	size, err = io.Copy(file, response.Body)
	return size, errors.Join(err, file.Truncate(size+volumeGrowth),
		file.Chown(importerUser, importerGroup), file.Chmod(diskImageMode), file.Close())
}

func (h *Harvester) request(ctx context.Context, method, url string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := h.web.Do(request)
	if err == nil && response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("%s %s: %s", method, url, response.Status), response.Body.Close())
	}
	return response, err
}

// createVolume offers dir, which every node sees, in place of Longhorn's NFS share.
func (h *Harvester) createVolume(ctx context.Context, image *unstructured.Unstructured, dir string, size int64) error {
	capacity := corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(size, resource.BinarySI)}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(image.GetUID())},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: capacity, AccessModes: modes, StorageClassName: upgradeStorageClass,
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}},
		},
	}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: harvesterNamespace, Name: image.GetName(),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(image, image.GroupVersionKind())},
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: modes, StorageClassName: new(upgradeStorageClass), VolumeName: volume.Name,
			Resources: corev1.VolumeResourceRequirements{Requests: capacity},
		},
	}
	if err := h.api.Create(ctx, volume); err != nil {
		return err
	}
	if err := h.api.Create(ctx, claim); err != nil {
		return err
	}
	// CDI can import only into a bound claim, so Imported=True implies one.
	return h.persist(ctx, func() error {
		if err := h.api.Get(ctx, client.ObjectKeyFromObject(claim), claim); err != nil || claim.Status.Phase == corev1.ClaimBound {
			return client.IgnoreNotFound(err)
		}
		return errNotYet
	})
}
