package stack

import (
	"path/filepath"

	"github.com/hashicorp/hcl/v2"
)

// A Download is a file that is not on an index. It has a Path or a URL.
type Download struct {
	FileName  string
	Path, URL string
	// SHA256 may be "" for a Path.
	SHA256   string
	Location string
}

// decodeDownload decodes a block's sha256, and its path or url. It passes the file's name to checkName.
func (d *decoder) decodeDownload(block *hcl.Block, attributes hcl.Attributes, checkName func(string) error) Download {
	file := Download{SHA256: decodeOne(d, attributes["sha256"], parseSHA256), Location: location(block.DefRange)}
	file.Path = decodeOne(d, attributes["path"], func(text string) (string, error) {
		path := d.resolvePath(text)
		file.FileName = filepath.Base(path)
		return path, checkName(file.FileName)
	})
	file.URL = decodeOne(d, attributes["url"], func(text string) (string, error) {
		fileName, err := fileNameInURL(text)
		if err != nil {
			return "", err
		}
		file.FileName = fileName
		return text, checkName(fileName)
	})

	hasPath := attributes["path"] != nil
	hasURL := attributes["url"] != nil
	switch {
	case hasPath == hasURL:
		d.errorf(block.DefRange, "Unclear source", "Give the %s either a path or a url.", block.Type)
	case hasURL && attributes["sha256"] == nil:
		d.reportMissingSHA256(block)
	}
	return file
}

func (d *decoder) reportMissingSHA256(block *hcl.Block) {
	d.errorf(block.DefRange, "Missing sha256", "A file from a url needs one. `sha256sum FILE` prints it.")
}
