package record

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// The labels of the ConfigMaps. They lack the label of a plan's objects, which marks what
// teardown removes.
const (
	labelPlan    = upgradeplan.Prefix + "record-of"
	labelPlanUID = upgradeplan.Prefix + "record-of-uid"
	// labelPart is partRecord or partLog.
	labelPart  = upgradeplan.Prefix + "record-part"
	partRecord = "record"
	partLog    = "log"
)

const (
	recordKey = "record.json.gz"
	// maxUnpackedBytes keeps a ConfigMap that someone has replaced from filling the memory.
	maxUnpackedBytes = 32 << 20
	// KeptOfDeletedPlans is how many records of deleted plans stay when a new plan starts.
	KeptOfDeletedPlans = 5
)

// ErrDamaged marks a ConfigMap whose content cannot be decoded.
var ErrDamaged = errors.New("is damaged")

func recordName(plan types.UID) string { return "upgrade-record-" + string(plan) }

func configMap(plan *upgradeplan.UpgradePlan, name, part, key string, packed []byte) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: harvester.Namespace, Name: name, Labels: map[string]string{
			labelPlan: kube.Name(plan.Name), labelPlanUID: string(plan.UID), labelPart: part,
		}},
		BinaryData: map[string][]byte{key: packed},
	}
}

// Load returns the record of the plan with this UID, or nil if there is none.
func Load(ctx context.Context, reader client.Reader, plan types.UID) (*Record, error) {
	data, version, err := readPacked(ctx, reader, recordName(plan), recordKey)
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	record := &Record{resourceVersion: version}
	if json.Unmarshal(data, record) != nil || record.Plan == nil || record.Plan.UID != plan {
		return nil, fmt.Errorf("ConfigMap %s %w", recordName(plan), ErrDamaged)
	}
	return record, nil
}

func readPacked(ctx context.Context, reader client.Reader, name, key string) (data []byte, resourceVersion string, err error) {
	var stored corev1.ConfigMap
	if err := reader.Get(ctx, client.ObjectKey{Namespace: harvester.Namespace, Name: name}, &stored); err != nil {
		return nil, "", err
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(stored.BinaryData[key]))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(unpacked, maxUnpackedBytes))
	}
	if err != nil {
		return nil, "", fmt.Errorf("ConfigMap %s %w", name, ErrDamaged)
	}
	return data, stored.ResourceVersion, nil
}

func pack(data []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(data) // A bytes.Buffer does not fail.
	_ = writer.Close()
	return packed.Bytes()
}

// save fails with a conflict if another manager has written the record since it was read.
func (r *Record) save(ctx context.Context, writer client.Writer) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	stored := configMap(r.Plan, recordName(r.Plan.UID), partRecord, recordKey, pack(data))
	if r.Stored() {
		stored.ResourceVersion = r.resourceVersion
		err = writer.Patch(ctx, stored, client.Merge)
	}
	if !r.Stored() || apierrors.IsNotFound(err) {
		stored.ResourceVersion = ""
		err = writer.Create(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("write ConfigMap %s: %w", stored.Name, err)
	}
	r.resourceVersion = stored.ResourceVersion
	return nil
}

// Entry names a stored record.
type Entry struct {
	// Plan is the plan's name, shortened as a label needs.
	Plan    string
	PlanUID types.UID
	Created metav1.Time
}

// List returns the stored records, the newest first.
func List(ctx context.Context, reader client.Reader) ([]Entry, error) {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
	if err := reader.List(ctx, list, client.InNamespace(harvester.Namespace), client.MatchingLabels{labelPart: partRecord}); err != nil {
		return nil, fmt.Errorf("list the records of plans: %w", err)
	}
	var entries []Entry
	for _, item := range list.Items {
		// A user's copy of a record has its labels, and another name.
		if uid := types.UID(item.Labels[labelPlanUID]); item.Name == recordName(uid) {
			entries = append(entries, Entry{Plan: item.Labels[labelPlan], PlanUID: uid, Created: item.CreationTimestamp})
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return b.Created.Compare(a.Created.Time) })
	return entries, nil
}

// prune deletes the records and the logs of all deleted plans but the newest few.
func prune(ctx context.Context, cluster client.Client) error {
	entries, err := List(ctx, cluster)
	if err != nil || len(entries) <= KeptOfDeletedPlans {
		return err
	}
	var plans upgradeplan.List
	if err := cluster.List(ctx, &plans); err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry Entry) bool {
		return slices.ContainsFunc(plans.Items, func(plan upgradeplan.UpgradePlan) bool { return plan.UID == entry.PlanUID })
	})
	for _, entry := range entries[min(KeptOfDeletedPlans, len(entries)):] {
		if err := deleteRecord(ctx, cluster, entry.PlanUID); err != nil {
			return err
		}
	}
	return nil
}

// deleteRecord deletes the record last, since that is the way to its logs.
func deleteRecord(ctx context.Context, cluster client.Client, plan types.UID) error {
	record, err := Load(ctx, cluster, plan)
	if err != nil && !errors.Is(err, ErrDamaged) {
		return err
	}
	if record != nil {
		for _, attempt := range record.Attempts {
			if attempt.Log.State == LogDropped {
				continue
			}
			if err := deleteConfigMap(ctx, cluster, plan, logName(attempt)); err != nil {
				return err
			}
		}
	}
	return deleteConfigMap(ctx, cluster, plan, recordName(plan))
}

// deleteConfigMap deletes the ConfigMap only if it has both the name and the plan's label.
func deleteConfigMap(ctx context.Context, writer client.Writer, plan types.UID, name string) error {
	return writer.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(harvester.Namespace),
		client.MatchingLabels{labelPlanUID: string(plan)}, client.MatchingFields{"metadata.name": name})
}
