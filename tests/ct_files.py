"""Small synthetic CT, written as users' files are."""

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import (
    CTImageStorage,
    ExplicitVRLittleEndian,
    RTStructureSetStorage,
    SegmentationStorage,
)

SPACING, ORIGIN = (0.8, 0.8, 2.5), (-20.0, 10.0, 100.0)
FRAME = "1.2.3.9"


def phantom(radius=6.0, seed=0, brightness=60, shape=(9, 31, 34)):
    """A noisy ellipsoid with a pocket of air, and its mask. Free of any generator's stream."""
    z, y, x = np.indices(shape)
    noise = (x * 7919 + y * y * 104729 + z * 1299709 + x * y * z * 31 + seed * x * x) % 101 - 50
    mask = ((z - 4) * 2.5) ** 2 + ((y - 15) * 0.9) ** 2 + ((x - 16 + z / 4) * 0.7) ** 2 < radius**2
    voxels = noise + 3 * x - 70 + brightness * mask
    voxels[4, 14:16, 13:15] = -800
    return voxels.astype(np.int16), mask


def image(voxels, spacing=SPACING, origin=ORIGIN):
    made = sitk.GetImageFromArray(voxels.astype(np.uint8) if voxels.dtype == bool else voxels)
    made.SetSpacing(spacing)
    made.SetOrigin(origin)
    return made


def save(path, voxels, **geometry):
    sitk.WriteImage(voxels if isinstance(voxels, sitk.Image) else image(voxels, **geometry), path)
    return path


def _dicom(path, kind, modality, **tags):
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.update({"SOPClassUID": kind, "Modality": modality, "SOPInstanceUID": "1.2.3"} | tags)
    file.save_as(path, enforce_file_format=True)
    return path


def save_series(folder, voxels, number=1, description="", slices=None, lean=0.0, **tags):
    """Without extensions, and with names and instance numbers that say nothing of position."""
    folder.mkdir(exist_ok=True)
    slices = range(len(voxels)) if slices is None else slices
    for name, z in enumerate(np.random.default_rng(0).permutation(slices).tolist()):
        own = {
            "SOPInstanceUID": f"1.2.3.{number}.{name}",
            "SeriesInstanceUID": f"1.2.3.{number}",
            "SeriesNumber": number,
            "SeriesDescription": description,
            "FrameOfReferenceUID": FRAME,
            "InstanceNumber": name,
            "ImagePositionPatient": [ORIGIN[0], ORIGIN[1] + lean * z, ORIGIN[2] + SPACING[2] * z],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": list(SPACING[:2]),
            "Rows": voxels.shape[1],
            "Columns": voxels.shape[2],
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "BitsAllocated": 16,
            "BitsStored": 12,
            "HighBit": 11,
            "PixelRepresentation": 0,
            "RescaleSlope": 1,
            "RescaleIntercept": -1024 - z,
            "PixelData": (voxels[z] + 1024 + z).astype("<u2").tobytes(),
        }
        _dicom(folder / f"IM{number}_{name}", CTImageStorage, "CT", **own | tags)
    return folder


def without_preamble(path):
    """As older planning systems write DICOM."""
    file = pydicom.dcmread(path)
    file.preamble, file.file_meta = None, FileMetaDataset()
    pydicom.dcmwrite(path, file, implicit_vr=True, little_endian=True)
    return path


def item(**tags):
    made = Dataset()
    made.update(tags)
    return made


def rectangle(z, top, bottom, left, right):
    """A contour along the edges of those voxels, ends excluded, as (column, row, slice)."""
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) - 0.5
    return np.c_[corners, [z] * 4]


def save_structures(path, structures, frame=FRAME, series=None, kind="CLOSED_PLANAR"):
    """By name, contours: each an array of points, or the arguments of `rectangle`."""

    def contour(shape):
        index = rectangle(*shape) if isinstance(shape, tuple) else shape
        points = (index * SPACING + ORIGIN).round(3)
        return item(ContourGeometricType=kind, ContourData=points.ravel().tolist())

    named = [
        item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
        for number, name in enumerate(structures, 1)
    ]
    drawn = [
        item(ReferencedROINumber=number, ContourSequence=list(map(contour, shapes)))
        for number, shapes in enumerate(structures.values(), 1)
    ]
    tags = {"StructureSetROISequence": named, "ROIContourSequence": drawn}
    if series:
        study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=series)])
        tags["ReferencedFrameOfReferenceSequence"] = [item(RTReferencedStudySequence=[study])]
    return _dicom(path, RTStructureSetStorage, "RTSTRUCT", **tags)


def save_segment(path, planes, depths, padded=False, **measures):
    """A binary DICOM-SEG whose frames lie at those slice numbers."""
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[*ORIGIN[:2], ORIGIN[2] + 2.5 * z])],
            SegmentIdentificationSequence=[item(ReferencedSegmentNumber=1)],
        )
        for z in depths
    ]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelMeasuresSequence=[item(PixelSpacing=list(SPACING[:2]), **measures)],
    )
    bits = planes.reshape(len(planes) if padded else 1, -1)
    return _dicom(
        path,
        SegmentationStorage,
        "SEG",
        SegmentationType="BINARY",
        SegmentSequence=[item(SegmentNumber=1, SegmentLabel="Tissue", SegmentDescription="GTV")],
        PerFrameFunctionalGroupsSequence=frames,
        SharedFunctionalGroupsSequence=[shared],
        NumberOfFrames=len(planes),
        Rows=planes.shape[1],
        Columns=planes.shape[2],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=1,
        BitsStored=1,
        PixelRepresentation=0,
        PixelData=np.packbits(bits, 1, "little").tobytes(),
    )
