"""`lake:`, a scheme that only Spark knows: Hadoop's own mount table over a local folder."""


def settings(folder):
    return {
        "fs.lake.impl": "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme",
        "fs.lake.impl.disable.cache": "true",
        "fs.viewfs.mounttable.default.linkFallback": folder.as_uri(),
    }
