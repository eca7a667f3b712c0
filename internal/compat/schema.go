package compat

import (
	"encoding/json"
	"slices"
	"strconv"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// addCRD records what manifests, scripts and stored objects rely on in a CRD.
func (f facts) addCRD(manifest []byte) error {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.UnmarshalStrict(manifest, &crd); err != nil {
		return err
	}
	names := crd.Spec.Names
	f[crd.Name+" scope"], f[crd.Name+" kind"] = string(crd.Spec.Scope), names.Kind
	for _, name := range slices.Concat(names.ShortNames, names.Categories, []string{names.Singular, names.ListKind}) {
		f[crd.Name+" name "+name] = anyValue
	}
	for _, version := range crd.Spec.Versions {
		prefix := names.Kind + " " + version.Name + " "
		f[prefix+"served"] = strconv.FormatBool(version.Served)
		f[prefix+"status subresource"] = strconv.FormatBool(version.Subresources != nil && version.Subresources.Status != nil)
		for _, column := range version.AdditionalPrinterColumns {
			f[prefix+"column "+column.Name] = column.JSONPath
		}
		if err := f.addSchema(prefix+"$", *version.Schema.OpenAPIV3Schema.DeepCopy()); err != nil {
			return err
		}
	}
	return nil
}

// addSchema lets a field gain members and allowed values. All its other rules are one fact, since
// an added rule refuses objects that were valid.
func (f facts) addSchema(path string, schema apiextensionsv1.JSONSchemaProps) error {
	children := map[string]apiextensionsv1.JSONSchemaProps{}
	for name, property := range schema.Properties {
		children["."+name] = property
	}
	if schema.Items != nil && schema.Items.Schema != nil {
		children["[]"], schema.Items = *schema.Items.Schema, nil
	}
	if schema.AdditionalProperties != nil && schema.AdditionalProperties.Schema != nil {
		children[".*"], schema.AdditionalProperties = *schema.AdditionalProperties.Schema, nil
	}
	for suffix, child := range children {
		if err := f.addSchema(path+suffix, child); err != nil {
			return err
		}
	}
	if len(schema.Enum) == 0 {
		f[path+" allows unlisted values"] = anyValue
	}
	for _, value := range schema.Enum {
		f[path+" allows "+string(value.Raw)] = anyValue
	}
	schema.Properties, schema.Enum, schema.Description = nil, nil, ""
	for i := range schema.XValidations {
		schema.XValidations[i].Message = ""
	}
	slices.Sort(schema.Required)
	rules, err := json.Marshal(schema)
	f[path] = string(rules)
	return err
}
