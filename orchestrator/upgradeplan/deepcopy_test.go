package upgradeplan

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestDeepCopyIntoCopiesOnlyTheMetadata(t *testing.T) {
	plan := UpgradePlan{ObjectMeta: metav1.ObjectMeta{Name: "up"}, Spec: Spec{Version: "v1.8.0"}}
	var out UpgradePlan
	plan.DeepCopyInto(&out.ObjectMeta)
	assert.Equal(t, UpgradePlan{ObjectMeta: plan.ObjectMeta}, out)
}

// The list is filled by reflection, so that a field which is added later is tested too.
func TestDeepCopySharesNothing(t *testing.T) {
	var original, pristine List
	fill(reflect.ValueOf(&original).Elem(), 1)
	fill(reflect.ValueOf(&pristine).Elem(), 1)
	copied := original.DeepCopyObject()
	require.Equal(t, &original, copied)

	fill(reflect.ValueOf(copied).Elem(), 2)
	require.NotEqual(t, &original, copied)
	assert.Equal(t, pristine, original)
}

// fill writes n to everything that the value reaches. It reuses the pointers, slices and
// maps that exist, so the write shows in any value that shares them.
func fill(value reflect.Value, n int) {
	if !value.CanSet() {
		return
	}
	switch value.Kind() {
	case reflect.Struct:
		for i := range value.NumField() {
			fill(value.Field(i), n)
		}
	case reflect.Pointer:
		if value.IsNil() {
			value.Set(reflect.New(value.Type().Elem()))
		}
		fill(value.Elem(), n)
	case reflect.Slice:
		if value.IsNil() {
			value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		}
		fill(value.Index(0), n)
	case reflect.Map:
		if value.IsNil() {
			value.Set(reflect.MakeMap(value.Type()))
		}
		element := reflect.New(value.Type().Elem()).Elem()
		fill(element, n)
		value.SetMapIndex(reflect.Zero(value.Type().Key()), element)
	case reflect.String:
		value.SetString(string(rune('0' + n)))
	case reflect.Bool:
		value.SetBool(n%2 == 1)
	case reflect.Int, reflect.Int64:
		value.SetInt(int64(n))
	}
}
