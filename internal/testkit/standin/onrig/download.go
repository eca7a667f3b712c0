//go:build cluster

package onrig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
)

const (
	// CDI grows disk.img to the volume's size, and writes it as its own user with root's group.
	volumeGrowth  = 3<<20 + 512
	importerUser  = 107
	importerGroup = 0
	diskImageMode = 0o660
)

// downloadToVolume downloads a VirtualMachineImage into a volume of the same name.
func (h *Harvester) downloadToVolume(ctx context.Context, image *unstructured.Unstructured) (size int64, err error) {
	dir := filepath.Join(h.cluster.Dir, "volumes", string(image.GetUID()))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return 0, err
	}
	if size, err = h.download(ctx, standin.Text(image, "spec", "url"), filepath.Join(dir, "disk.img")); err != nil {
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

// createVolume makes a volume of dir, which every node sees. It stands in for Longhorn's NFS share.
func (h *Harvester) createVolume(ctx context.Context, image *unstructured.Unstructured, dir string, size int64) error {
	capacity := corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(size, resource.BinarySI)}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(image.GetUID())},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: capacity, AccessModes: modes, StorageClassName: standin.UpgradeStorageClass,
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}},
		},
	}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: standin.HarvesterNamespace, Name: image.GetName(),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(image, image.GroupVersionKind())},
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: modes, StorageClassName: new(standin.UpgradeStorageClass), VolumeName: volume.Name,
			Resources: corev1.VolumeResourceRequirements{Requests: capacity},
		},
	}
	if err := h.api.Create(ctx, volume); err != nil {
		return err
	}
	if err := h.api.Create(ctx, claim); err != nil {
		return err
	}
	// CDI imports only into a bound claim, so the image must not become Imported before that.
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		err := h.api.Get(ctx, client.ObjectKeyFromObject(claim), claim)
		return apierrors.IsNotFound(err) || claim.Status.Phase == corev1.ClaimBound, nil
	})
}
