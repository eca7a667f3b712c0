//go:build integration || bench

package simcluster

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const imageKind = "apiVersion: harvesterhci.io/v1beta1\nkind: VirtualMachineImage\n"

// runImporter imports images without a download, since every volume gets the sample ISO.
func (w *standIns) runImporter(ctx context.Context) error {
	importer := standin.Importer{
		Reader: w.cache, Writer: w.Client, Status: w.currentScript().ImportStatus,
		Store: func(_ context.Context, image *unstructured.Unstructured) (int64, error) {
			w.observe(func(o *Observed) { o.Image = image })
			iso, err := os.Stat(repotest.SampleISO())
			if err != nil {
				return 0, err
			}
			return iso.Size(), nil
		},
	}
	wrote, err := importer.Step(ctx)
	if wrote {
		return w.recordWrite(err)
	}
	return err
}

type repoProcess struct {
	*exec.Cmd
	deployment types.UID
	available  bool
}

// runRepo stands in for the controllers and the kubelet that run the repo's Deployment.
func (w *standIns) runRepo(ctx context.Context) error {
	var deployments appsv1.DeploymentList
	if err := w.cache.List(ctx, &deployments, client.HasLabels{planLabel}); err != nil {
		return err
	}
	if w.repo != nil && (len(deployments.Items) == 0 || deployments.Items[0].UID != w.repo.deployment) {
		w.stopRepo()
	}
	if len(deployments.Items) == 0 || w.currentScript().HoldRepo {
		return nil
	}
	deployment := deployments.Items[0].DeepCopy()
	if w.repo == nil {
		w.observe(func(o *Observed) { o.Repo = deployment.DeepCopy() })
		command, _, err := w.command(ctx, deployment.Spec.Template.Spec)
		if err != nil {
			return err
		}
		if err := command.Start(); err != nil {
			return err
		}
		w.repo = &repoProcess{Cmd: command, deployment: deployment.UID}
	}
	if w.repo.available || !w.probeSucceeds(deployment.Spec.Template.Spec.Containers[0].ReadinessProbe) {
		return nil
	}
	pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: *deployment.Spec.Template.Spec.DeepCopy()}
	pod.Namespace, pod.Name, pod.Spec.NodeName = deployment.Namespace, deployment.Name, w.Nodes[0]
	if err := client.IgnoreAlreadyExists(w.Client.Create(ctx, pod)); err != nil {
		return err
	}
	err := w.apply(ctx, fmt.Sprintf(`
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %[1]s, namespace: harvester-system, labels: {kubernetes.io/service-name: %[1]s}}
addressType: IPv4
endpoints: [{addresses: [192.0.2.80], conditions: {ready: true}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: harvester-system}
status: {replicas: %[2]d, readyReplicas: %[2]d, availableReplicas: %[2]d}`, deployment.Name, *deployment.Spec.Replicas))
	w.repo.available = err == nil
	return err
}

func (w *standIns) probeSucceeds(probe *corev1.Probe) bool {
	response, err := http.Get(w.RepoURL() + probe.HTTPGet.Path)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (w *standIns) stopRepo() {
	if w.repo == nil {
		return
	}
	_, _ = w.repo.Process.Kill(), w.repo.Wait() // An error only means that the process has ended.
	if w.t.Failed() {
		w.t.Logf("the repo's log:\n%s", w.repo.Stderr)
	}
	w.repo = nil
}

// command prepares the real isotool as the pod would run it, with the pod's volumes in a
// folder and its port on loopback. It also returns the path of the termination message.
func (w *standIns) command(ctx context.Context, pod corev1.PodSpec) (*exec.Cmd, string, error) {
	root, container := w.t.TempDir(), pod.Containers[0]
	report := filepath.Join(root, "termination-log")
	local := []string{corev1.TerminationMessagePathDefault, report, ":8080", w.repoAddress}
	for _, mount := range container.VolumeMounts {
		dir := filepath.Join(root, mount.Name)
		if err := os.Mkdir(dir, 0o700); err != nil {
			return nil, "", err
		}
		local = append(local, mount.MountPath, dir)
	}
	for _, volume := range pod.Volumes {
		if err := w.fillVolume(ctx, filepath.Join(root, volume.Name), volume); err != nil {
			return nil, "", err
		}
	}
	command := exec.CommandContext(ctx, Isotool())
	for _, arg := range container.Args {
		if !strings.Contains(arg, "://") {
			arg = strings.NewReplacer(local...).Replace(arg)
		}
		command.Args = append(command.Args, arg)
	}
	command.Env, command.Stderr = []string{"HOME=" + root}, &bytes.Buffer{}
	for _, variable := range container.Env {
		command.Env = append(command.Env, variable.Name+"="+variable.Value)
	}
	return command, report, nil
}

func (w *standIns) fillVolume(ctx context.Context, dir string, volume corev1.Volume) error {
	if volume.PersistentVolumeClaim != nil {
		iso, err := os.ReadFile(repotest.SampleISO())
		if err != nil {
			return err
		}
		// CDI grows the file to the size of its volume.
		return os.WriteFile(filepath.Join(dir, "disk.img"), append(iso, make([]byte, 1<<20)...), 0o600)
	}
	if volume.ConfigMap == nil {
		return nil
	}
	var files corev1.ConfigMap
	if err := w.Client.Get(ctx, client.ObjectKey{Namespace: standin.HarvesterNamespace, Name: volume.ConfigMap.Name}, &files); err != nil {
		return err
	}
	for name, content := range files.Data {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}
