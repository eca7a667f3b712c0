package compat

import (
	"fmt"
	"go/types"
	"maps"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
)

// apiBreaks lists what a program written for the released packages would trip over. Both maps are
// keyed by import path.
func apiBreaks(released, tree map[string]*types.Package) []string {
	var breaks []string
	for _, path := range slices.Sorted(maps.Keys(released)) {
		was, is := released[path], tree[path]
		if is == nil {
			breaks = append(breaks, path+": package removed")
			continue
		}
		for _, change := range apidiff.Changes(was, is).Changes {
			if !change.Compatible {
				breaks = append(breaks, path+": "+change.Message)
			}
		}
		for _, message := range slices.Concat(aliasBreaks(was, is), lost(jsonNames(was), jsonNames(is))) {
			breaks = append(breaks, path+": "+message)
		}
	}
	return breaks
}

// aliasBreaks compares the fields and methods of the types that are aliases on either side. Of a
// type that another package declares, apidiff compares only the name.
func aliasBreaks(released, tree *types.Package) []string {
	var breaks []string
	for _, name := range released.Scope().Names() {
		was, _ := released.Scope().Lookup(name).(*types.TypeName)
		is, _ := tree.Scope().Lookup(name).(*types.TypeName)
		if was == nil || is == nil || !was.Exported() || !was.IsAlias() && !is.IsAlias() {
			continue
		}
		wasMembers, isMembers := members(was.Type()), members(is.Type())
		for _, message := range lost(wasMembers, isMembers) {
			breaks = append(breaks, name+"."+message)
		}
		if types.IsInterface(was.Type()) && len(isMembers) > len(wasMembers) {
			breaks = append(breaks, name+": the interface has gained a method, which users' types lack")
		}
	}
	return breaks
}

// jsonNames lists the JSON tags of a package's exported structs, which apidiff ignores. They cover
// the keys that are left out when empty, and that a test's output may therefore not show.
func jsonNames(p *types.Package) facts {
	found := facts{}
	for _, name := range p.Scope().Names() {
		declared, _ := p.Scope().Lookup(name).(*types.TypeName)
		if declared == nil || !declared.Exported() {
			continue
		}
		fields, isStruct := declared.Type().Underlying().(*types.Struct)
		for i := 0; isStruct && i < fields.NumFields(); i++ {
			key, options, _ := strings.Cut(reflect.StructTag(fields.Tag(i)).Get("json"), ",")
			if key == "" || key == "-" {
				continue
			}
			fact := name + "." + fields.Field(i).Name() + " JSON key"
			found[fact] = key
			if !strings.Contains(options, "omit") {
				found[fact+" is always written"] = anyValue
			}
		}
	}
	return found
}

// members describes a type's exported fields and methods, and what a user can do with its values.
func members(t types.Type) facts {
	found := facts{}
	if types.Comparable(t) {
		found["(==)"] = "allowed"
	}
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		for field := range underlying.Fields() {
			if field.Exported() {
				found[field.Name()] = describe(field.Type())
			}
		}
	case *types.Interface:
	default:
		found["(underlying type)"] = describe(underlying)
	}
	for prefix, receiver := range map[string]types.Type{"": types.NewPointer(t), "(value) ": t} {
		for method := range types.NewMethodSet(receiver).Methods() {
			if method.Obj().Exported() {
				found[prefix+method.Obj().Name()] = describe(method.Type())
			}
		}
	}
	return found
}

// describe spells a type without the names of parameters, which may change freely.
func describe(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Signature:
		return fmt.Sprintf("func(%s) (%s) variadic=%t", describe(t.Params()), describe(t.Results()), t.Variadic())
	case *types.Tuple:
		var parts []string
		for variable := range t.Variables() {
			parts = append(parts, describe(variable.Type()))
		}
		return strings.Join(parts, ", ")
	case *types.Pointer:
		return "*" + describe(t.Elem())
	case *types.Slice:
		return "[]" + describe(t.Elem())
	case *types.Map:
		return "map[" + describe(t.Key()) + "]" + describe(t.Elem())
	default:
		return t.String()
	}
}
