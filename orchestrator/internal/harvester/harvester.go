package harvester

import (
	"cmp"
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Labels and annotations of Harvester's built-in upgrade.
const (
	LabelUpgradeState   = "harvesterhci.io/upgradeState"
	LabelUpgradeCleanup = "harvesterhci.io/upgradeCleanup"
	// LabelLatestUpgrade marks the Upgrade that Harvester's own controller drives.
	LabelLatestUpgrade = "harvesterhci.io/latestUpgrade"
	// AnnotationUpdateMethods holds, as JSON, the workloadUpdateMethods that Harvester gives KubeVirt
	// when the Upgrade is deleted. Without it Harvester chooses LiveMigrate.
	AnnotationUpdateMethods = "harvesterhci.io/kubevirt-workload-update-methods"
	// AnnotationUpgradeImage, when "True", makes Harvester store an image in a volume that several
	// pods can mount.
	AnnotationUpgradeImage = "harvesterhci.io/os-upgrade-image"
)

// Values of LabelUpgradeState. Harvester takes any but the last two for a running upgrade.
const (
	UpgradeRunning   = "Upgrading"
	UpgradeSucceeded = "Succeeded"
	UpgradeFailed    = "Failed"
)

// Condition is a condition as Harvester and Rancher write them.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Conditions is the list in an object's status.
type Conditions []Condition

// Get returns the condition of the given type, or the zero Condition if there is none.
func (c Conditions) Get(conditionType string) Condition {
	for _, condition := range c {
		if condition.Type == conditionType {
			return condition
		}
	}
	return Condition{}
}

// Version points at a release's ISO.
type Version struct {
	Object `json:",inline"`
	Spec   VersionSpec `json:"spec"`
}

// VersionSpec says where an ISO is and what its SHA-512 must be.
type VersionSpec struct {
	URL      string `json:"isoURL"`
	Checksum string `json:"isoChecksum,omitempty"`
}

// Image is a VirtualMachineImage.
type Image struct {
	Object `json:",inline"`
	Spec   ImageSpec `json:"spec"`
	Status struct {
		Conditions Conditions `json:"conditions,omitempty"`
		Progress   int        `json:"progress,omitempty"`
		Size       int64      `json:"size,omitempty"`
	} `json:"status,omitzero"`
}

// ImageSpec says where an image comes from.
type ImageSpec struct {
	Backend                string `json:"backend,omitempty"`
	DisplayName            string `json:"displayName"`
	SourceType             string `json:"sourceType"`
	URL                    string `json:"url,omitempty"`
	Checksum               string `json:"checksum,omitempty"`
	Retry                  int    `json:"retry,omitempty"`
	TargetStorageClassName string `json:"targetStorageClassName,omitempty"`
}

// CheckMountable fails unless the image's volume is a file system that several pods can mount.
func (i Image) CheckMountable() error {
	if i.Spec.Backend == "cdi" && i.Annotations[AnnotationUpgradeImage] == "True" {
		return nil
	}
	return fmt.Errorf(`VirtualMachineImage %s cannot be mounted by the repo; create it with backend cdi and the annotation %s: "True"`,
		i.Name, AnnotationUpgradeImage)
}

// Upgrade is the object of Harvester's built-in upgrade.
type Upgrade struct {
	Object `json:",inline"`
	Spec   struct {
		Image      string `json:"image,omitempty"`
		LogEnabled bool   `json:"logEnabled"`
	} `json:"spec"`
	Status struct {
		Conditions      Conditions `json:"conditions,omitempty"`
		PreviousVersion string     `json:"previousVersion,omitempty"`
	} `json:"status,omitzero"`
}

// Busy reports whether the Upgrade is running or cleaning up.
func (u Upgrade) Busy() bool { return u.Running() || u.CleaningUp() }

// Running reports whether the Upgrade has neither succeeded nor failed.
func (u Upgrade) Running() bool {
	state := u.Labels[LabelUpgradeState]
	return state != UpgradeSucceeded && state != UpgradeFailed
}

// CleaningUp reports whether Harvester has yet to remove what the Upgrade created.
func (u Upgrade) CleaningUp() bool { return u.Labels[LabelUpgradeCleanup] == "Pending" }

// Setting is a Setting of Harvester or of Longhorn.
type Setting struct {
	Object  `json:",inline"`
	Value   string `json:"value"`
	Default string `json:"default,omitempty"`
}

// SettingValue returns a Harvester Setting's value, or else its default. It returns an empty
// string if the Setting does not exist.
func SettingValue(ctx context.Context, reader client.Reader, name string) (string, error) {
	setting, err := Settings.Find(ctx, reader, name)
	return setting.Effective(), err
}

// Effective returns the value, or else the default. It returns an empty string for a nil Setting.
func (s *Setting) Effective() string {
	if s == nil {
		return ""
	}
	return cmp.Or(s.Value, s.Default)
}

// Addon is an optional part of Harvester.
type Addon struct {
	Object `json:",inline"`
	Spec   struct {
		Enabled bool `json:"enabled"`
	} `json:"spec"`
	Status struct {
		Status string `json:"status"`
	} `json:"status"`
}

// InTransition reports whether the Addon has yet to reach the state that its spec asks for.
func (a Addon) InTransition() bool {
	if a.Spec.Enabled {
		return a.Status.Status != "AddonDeploySuccessful"
	}
	return a.Status.Status != "AddonDisabled" && a.Status.Status != ""
}

// Backup is a VirtualMachineBackup.
type Backup struct {
	Object `json:",inline"`
	Status struct {
		ReadyToUse bool      `json:"readyToUse"`
		Error      *struct{} `json:"error"`
	} `json:"status"`
}

// BackupSchedule is a ScheduleVMBackup.
type BackupSchedule struct {
	Object `json:",inline"`
	Status struct {
		Suspended bool `json:"suspended"`
	} `json:"status"`
}
