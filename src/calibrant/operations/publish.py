"""Keep the copy at the setting `publish` in step with the warehouse."""

from collections.abc import Iterable

from calibrant.config.project import Project
from calibrant.store.publishing import Publication
from calibrant.store.warehouse import Warehouse


def publish(project: Project, experiments: Iterable[str], erasing: bool = False) -> None:
    """Publish these experiments as they now are, if the project publishes. `erasing` leaves no earlier night there."""
    if not project.publish_url:
        return
    warehouse, publication = Warehouse(project.warehouse_path), Publication(project.publish_url)
    for name in experiments:
        with warehouse.lock(name):
            publication.update(warehouse, name, erasing)


def withdraw(project: Project, experiment: str) -> None:
    """Delete an experiment's published copy, if the project publishes. The caller holds its lock."""
    if project.publish_url:
        Publication(project.publish_url).withdraw(Warehouse(project.warehouse_path), experiment)


def awaits_publishing(project: Project, experiment: str) -> bool:
    url = project.publish_url
    return url is not None and not Publication(url).is_current(Warehouse(project.warehouse_path), experiment)
