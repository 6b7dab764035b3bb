apiVersion: v2
name: resource
description: Only a resource, so that nothing else decides what `helm --wait` says.
version: 1.0.0
