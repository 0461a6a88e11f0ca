package extension

import "stackbuild/internal/abi/sdist"

// MetadataOf returns what an extension declares, for a source that was resolved with the stack's packages.
func MetadataOf(source sdist.Metadata) Metadata {
	return Metadata{
		Name:          source.Name,
		Version:       source.Version,
		Python:        source.Python,
		Requires:      lockableRequirements(source.Requires),
		BuildRequires: lockableRequirements(source.BuildRequires),
	}
}
