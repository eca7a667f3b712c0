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
		NodeName   string     `json:"nodeName"`
		Phase      string     `json:"phase"`
		Conditions Conditions `json:"conditions"`
	} `json:"status"`
}

// VMISpec holds the fields that decide whether a VM can migrate.
type VMISpec struct {
	NodeSelector map[string]string `json:"nodeSelector"`
	Affinity     *corev1.Affinity  `json:"affinity"`
	Volumes      []VMVolume        `json:"volumes"`
	Domain       struct {
		Devices struct {
			HostDevices []struct{} `json:"hostDevices"`
			GPUs        []struct{} `json:"gpus"`
			Disks       []VMDisk   `json:"disks"`
		} `json:"devices"`
	} `json:"domain"`
}

// VMDisk says how a volume is shown to the guest.
type VMDisk struct {
	CDROM *struct{} `json:"cdrom"`
}

// VMVolume is one of a VM's volumes.
type VMVolume struct {
	Name                  string      `json:"name"`
	PersistentVolumeClaim claimSource `json:"persistentVolumeClaim"`
	DataVolume            claimSource `json:"dataVolume"`
	ContainerDisk         *struct{}   `json:"containerDisk"`
}

type claimSource struct {
	Hotpluggable bool `json:"hotpluggable"`
}

// Hotpluggable reports whether the volume can be attached while the VM runs.
func (v VMVolume) Hotpluggable() bool {
	return v.PersistentVolumeClaim.Hotpluggable || v.DataVolume.Hotpluggable
}
