package rules

// These judge what a stack adds to its image. The pipeline applies them to the finished layers.
var (
	UnsetVariable = &Rule{
		ID: "unset-variable", Title: "env refers to a variable that the image does not have",
		Explanation: "In env, $NAME and ${NAME} stand for a variable of the image or of env itself. Container runtimes do not expand them, " +
			"so a reference to any other, such as $USER, or a form such as ${NAME:-default}, reaches programs as plain text. A warning.",
		Cure:   "Set the variable in the job instead, or write $$NAME if the dollar sign is meant.",
		Source: "https://github.com/opencontainers/image-spec/blob/main/config.md", Waivable: true,
	}
	CredentialFiles = &Rule{
		ID: "credential-files", Title: "A run block left a credential in the image",
		Explanation: "Anyone who has an image can read all of its layers, whatever the modes of their files, and even if a later run block removed them. " +
			"The files that count are those that a copy block refuses: .netrc, .env, private keys and the like.",
		Cure: "Write the file under /tmp, which lasts from one run block to the next and is then thrown away, or remove it in the block that made it. " +
			"Waive the rule for files that are meant to be published, such as SSH host keys.",
		Source: "https://github.com/opencontainers/image-spec/blob/main/layer.md", Waivable: true,
	}
	PrivateFiles = &Rule{
		ID: "private-files", Title: "Other users cannot read what a run block made",
		Explanation: "A run block's files keep their modes. Tests run as root and can read them all, " +
			"but Apptainer and the other HPC runtimes run the image as the user who starts it. A warning.",
		Cure:   "End the run block with `chmod -R a+rX` on them, or waive the rule for files such as SSH host keys.",
		Source: "https://man7.org/linux/man-pages/man7/inode.7.html", Waivable: true,
	}
)
