"""What can be shown of a build without a device. The judge holds the versions themselves against `expect`."""
