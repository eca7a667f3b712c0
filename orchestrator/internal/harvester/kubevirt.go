package harvester

import (
	corev1 "k8s.io/api/core/v1"
)

// VM is a KubeVirt VirtualMachine.
type VM struct {
	Object `json:",inline"`
	Spec   struct {
		Template struct {
			Spec VMISpec `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
	Status struct {
		VolumeRequests []struct{} `json:"volumeRequests"`
	} `json:"status"`
}

// VMI is a KubeVirt VirtualMachineInstance.
type VMI struct {
	Object `json:",inline"`
	Spec   VMISpec `json:"spec"`
	Status struct {
		NodeName string `json:"nodeName"`
		Phase    string `json:"phase"`
	} `json:"status"`
}

// VMISpec holds what ties a VM to a node or to a container image.
type VMISpec struct {
	NodeSelector map[string]string `json:"nodeSelector"`
	Affinity     *corev1.Affinity  `json:"affinity"`
	Volumes      []VMVolume        `json:"volumes"`
	Domain       struct {
		Devices struct {
			HostDevices []struct{} `json:"hostDevices"`
		} `json:"devices"`
		Firmware struct {
			KernelBoot struct {
				Container containerSource `json:"container"`
			} `json:"kernelBoot"`
		} `json:"firmware"`
	} `json:"domain"`
}

// VMVolume is one of a VM's volumes.
type VMVolume struct {
	Name                  string          `json:"name"`
	ContainerDisk         containerSource `json:"containerDisk"`
	PersistentVolumeClaim claimSource     `json:"persistentVolumeClaim"`
	DataVolume            claimSource     `json:"dataVolume"`
}

type containerSource struct {
	Image string `json:"image"`
}

type claimSource struct {
	Hotpluggable bool `json:"hotpluggable"`
}

// Hotpluggable reports whether the volume can be attached while the VM runs.
func (v VMVolume) Hotpluggable() bool {
	return v.PersistentVolumeClaim.Hotpluggable || v.DataVolume.Hotpluggable
}

// ContainerImages lists the container images that the VM needs in order to start.
func (s VMISpec) ContainerImages() []string {
	var images []string
	for _, volume := range s.Volumes {
		if image := volume.ContainerDisk.Image; image != "" {
			images = append(images, image)
		}
	}
	if image := s.Domain.Firmware.KernelBoot.Container.Image; image != "" {
		images = append(images, image)
	}
	return images
}
