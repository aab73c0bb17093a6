from clusterctl.formats.documents import Document


def recognises(document: Document) -> bool:
    return False
