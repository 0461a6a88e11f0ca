package flat

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/apptainer/sif/v2/pkg/sif"
	"github.com/google/uuid"

	"stackbuild/internal/abi/platform"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/image/oci"
)

const (
	// sifCountOffset is where the header says how many descriptors follow. Apptainer writes 48.
	sifCountOffset    = 88
	maxSIFDescriptors = 4096

	// sifPartitionOffset is where the first object of a SIF file starts, after the header and 48 descriptors.
	sifPartitionOffset = 32 << 10
)

// rootPartition returns the squashfs inside a SIF file.
func rootPartition(file *os.File, size int64, reference oci.Reference) (root *io.SectionReader, err error) {
	// The library can panic on a corrupt header.
	defer func() {
		if cause := recover(); cause != nil {
			err = oci.Corruptf("its SIF header cannot be read: %v", cause)
		}
	}()

	container, err := loadSIF(file)
	if err != nil {
		return nil, err
	}
	if hasDescriptor(container, sif.WithDataType(sif.DataOCIRootIndex)) {
		return nil, errkind.Usage("%s is an OCI-SIF, which stackbuild cannot read; "+
			"give the image that it was made from, or make it again without --oci", reference)
	}
	partition, err := container.GetDescriptor(sif.WithPartitionType(sif.PartPrimSys))
	if err != nil {
		return nil, oci.Corruptf("it has no root filesystem: %v", err)
	}
	filesystemType, _, architecture, err := partition.PartitionMetadata()
	if err != nil {
		return nil, oci.Corruptf("%w", err)
	}

	_, isSupported := platform.Parse(architecture)
	switch {
	case filesystemType != sif.FsSquash:
		return nil, errkind.Usage("the root filesystem of %s is %s, which stackbuild cannot read; "+
			"give an unencrypted SIF, as `apptainer build` makes by default", reference, filesystemType)
	case !isSupported && architecture != "unknown":
		return nil, oci.WrongPlatformError(reference, "linux/"+architecture)
	case partition.Offset() < 0 || partition.Size() < 0 || partition.Size() > size-partition.Offset():
		return nil, oci.Corruptf("it is cut short, at %d bytes", size)
	case hasDescriptor(container, sif.WithPartitionType(sif.PartOverlay)):
		return nil, errkind.Usage("%s has an overlay, whose changes stackbuild cannot read; "+
			"give the SIF without it (`apptainer sif del`)", reference)
	}
	return io.NewSectionReader(file, partition.Offset(), partition.Size()), nil
}

// loadSIF reads a SIF header. It checks the number of descriptors first, since the library allocates them unchecked.
func loadSIF(file *os.File) (*sif.FileImage, error) {
	var count uint64
	err := binary.Read(io.NewSectionReader(file, sifCountOffset, 8), binary.LittleEndian, &count)
	if err != nil || !oci.HasSIFMagic(file) {
		return nil, oci.Corruptf("it is not a SIF file")
	}
	if count > maxSIFDescriptors {
		return nil, oci.Corruptf("it lists %d descriptors, past the limit of %d", count, maxSIFDescriptors)
	}
	container, err := sif.LoadContainer(file, sif.OptLoadWithCloseOnUnload(false))
	if err != nil {
		return nil, oci.Corruptf("its SIF header cannot be read: %v", err)
	}
	return container, nil
}

func hasDescriptor(container *sif.FileImage, selector sif.DescriptorSelectorFunc) bool {
	_, err := container.GetDescriptor(selector)
	return err == nil
}

// wrapInSIF turns a file that holds an image's squashfs at sifPartitionOffset into a SIF file.
func wrapInSIF(image *oci.Image, file *os.File, size int64) error {
	partition, err := sif.NewDescriptorInput(sif.DataPartition, writtenPartition{file: file, size: size},
		sif.OptPartitionMetadata(sif.FsSquash, sif.PartPrimSys, image.Platform().GOARCH))
	if err != nil {
		return err
	}
	metadata, err := inspectMetadata(image)
	if err != nil {
		return err
	}

	// The ID and the time are fixed, so that the bytes depend only on the image.
	id := uuid.NewSHA1(uuid.NameSpaceURL, []byte(image.Descriptor.Digest))
	_, err = sif.CreateContainer(file,
		sif.OptCreateWithID(id.String()),
		sif.OptCreateWithTime(layer.Epoch),
		sif.OptCreateWithLaunchScript("#!/usr/bin/env run-singularity\n"),
		sif.OptCreateWithDescriptors(partition, metadata),
		sif.OptCreateWithCloseOnUnload(false))
	return err
}

// A writtenPartition is content that is in its place already. When the library copies it, it only seeks past it.
type writtenPartition struct {
	file *os.File
	size int64
}

// WriteTo implements [io.WriterTo], which [io.Copy] prefers to Read.
func (p writtenPartition) WriteTo(io.Writer) (int64, error) {
	end, err := p.file.Seek(p.size, io.SeekCurrent)
	if err == nil && end != sifPartitionOffset+p.size {
		return 0, fmt.Errorf("the SIF partition would start at %d, and not at %d", end-p.size, sifPartitionOffset)
	}
	return p.size, err
}

// Read implements [io.Reader].
func (writtenPartition) Read([]byte) (int, error) {
	return 0, errors.ErrUnsupported
}

// inspectMetadata returns the object from which `apptainer inspect` answers without starting the container.
func inspectMetadata(image *oci.Image) (sif.DescriptorInput, error) {
	attributes := map[string]any{
		"labels":      labelsOf(image),
		"runscript":   commandScript(image.Config.Config),
		"environment": map[string]string{apptainerVariables: variablesScript(image.Config.Config)},
	}
	encoded, err := json.Marshal(map[string]any{"type": "container", "data": map[string]any{"attributes": attributes}})
	if err != nil {
		return sif.DescriptorInput{}, err
	}
	return sif.NewDescriptorInput(sif.DataGenericJSON, bytes.NewReader(encoded),
		sif.OptObjectName("inspect-metadata.json"))
}
