package compat

import (
	"bytes"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// addMetrics records the names, types and labels of our own metrics in a scrape. Those of
// libraries are the libraries' to change.
func (f facts) addMetrics(scrape []byte) error {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(scrape))
	for name, family := range families {
		if !strings.HasPrefix(name, "upgrade_") {
			continue
		}
		f["metric "+name] = family.GetType().String()
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				f["metric "+name+" label "+label.GetName()] = anyValue
			}
		}
	}
	return err
}
