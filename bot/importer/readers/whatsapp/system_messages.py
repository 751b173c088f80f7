"""WhatsApp system messages that are attributed to a sender and identifiable only by their text."""

from bot.importer.readers.chat import SkipReason

APP_NAME = "WhatsApp"
ASSISTANT_NAME = "Meta AI"


def normalize_phrase(phrase: str) -> str:
    return phrase.strip(" .。।").casefold()


def _parse_phrases(phrase_list: str) -> list[str]:
    return [
        normalize_phrase(phrase)
        for line in phrase_list.strip().split("\n")
        for phrase in line.split("|")
    ]


DELETED = """
This message was deleted|You deleted this message|This message was deleted by an admin
Diese Nachricht wurde gelöscht|Du hast diese Nachricht gelöscht
Se eliminó este mensaje|Eliminaste este mensaje|Este mensaje fue eliminado
Ce message a été supprimé|Vous avez supprimé ce message
Mensagem apagada|Esta mensagem foi apagada|Você apagou esta mensagem|Apagou esta mensagem
Essa mensagem foi apagada|Questo messaggio è stato eliminato|Hai eliminato questo messaggio
Dit bericht is verwijderd|U hebt dit bericht verwijderd|Je hebt dit bericht verwijderd
Данное сообщение удалено|Вы удалили данное сообщение|Это сообщение удалено
Це повідомлення було видалено|Це повідомлення видалено|Ви видалили це повідомлення
Tato zpráva byla odstraněna|Tato zpráva byla smazána|Tuto zprávu jste odstranili
Ta wiadomość została usunięta|Usunięto tę wiadomość|Bu mesaj silindi|Bu mesajı sildiniz
Pesan ini telah dihapus|Pesan ini dihapus|Anda menghapus pesan ini|Mesej ini telah dipadam
此訊息已刪除|你已刪除此訊息|这条消息已被删除|这条消息已删除|你删除了这条消息
このメッセージは削除されました|메시지가 삭제되었습니다|이 메시지는 삭제되었습니다
تم حذف هذه الرسالة|لقد حذفت هذه الرسالة|این پیام حذف شده است|הודעה זו נמחקה|מחקת את ההודעה הזו
यह मैसेज डिलीट कर दिया गया है|आपने यह मैसेज डिलीट किया|ข้อความนี้ถูกลบแล้ว|Tin nhắn này đã bị xóa
Tämä viesti poistettiin|Poistit tämän viestin|Detta meddelande raderades|Denne besked blev slettet
Denne meldingen ble slettet|Acest mesaj a fost șters|Αυτό το μήνυμα διαγράφηκε
"""
CALLS = """
Missed voice call|Missed video call|Missed group voice call|Missed group video call
Verpasster Sprachanruf|Verpasster Videoanruf|Llamada perdida|Videollamada perdida
Llamada de voz perdida|Appel vocal manqué|Appel vidéo manqué|Chamada de voz perdida
Chamada de vídeo perdida|Chiamata vocale persa|Videochiamata persa|Gemiste spraakoproep
Gemiste video-oproep|Пропущенный аудиозвонок|Пропущенный видеозвонок|Zmeškaný hlasový hovor
Zmeškaný videohovor|Cevapsız sesli arama|Cevapsız görüntülü arama|Panggilan suara tak terjawab
Panggilan video tak terjawab|未接语音通话|未接视频通话|未接語音通話|مكالمة صوتية فائتة
"""
LIVE_LOCATIONS = """
live location shared|Live-Standort wird geteilt|ubicación en tiempo real compartida
localisation en direct partagée|localização em tempo real compartilhada|live locatie gedeeld
"""
WAITING = """
Waiting for this message|Waiting for this message. This may take a while
Warte auf diese Nachricht|Esperando este mensaje|Aguardando mensagem|Ожидание сообщения
"""
# iOS prefixes these with a direction mark, which identifies them in any language. The list is
# needed for files whose marks were stripped, and to count them as media.
IOS_MEDIA = """
image omitted|video omitted|audio omitted|sticker omitted|GIF omitted|document omitted
Contact card omitted|video note omitted|Bild weggelassen|Video weggelassen|Audio weggelassen
Sticker weggelassen|imagen omitida|Video omitido|audio omitido|sticker omitido|image absente
vidéo absente|audio omis|sticker omis|immagine omessa|video omesso|audio omesso
изображение отсутствует|видео отсутствует|аудиофайл отсутствует|стикер не добавлен
لم يتم إدراج الصورة|لم يتم إدراج الفيديوهات|obrázek vynechán|video vynecháno|फ़ोटो हटाई गई
वीडियो छोड़ा गया|gambar tidak disertakan|video tidak disertakan|画像は含まれていません
ビデオは含まれていません|imagem não revelada|vídeo não revelado|ไม่มีรูปภาพ|วิดีโอถูกลบ
зображення відсутнє|відео відсутнє|đã bỏ qua hình ảnh|đã bỏ video|Dokument weggelassen
"""
SYSTEM_MESSAGES = {
    **dict.fromkeys(_parse_phrases(DELETED), SkipReason.DELETED),
    **dict.fromkeys(_parse_phrases(CALLS), SkipReason.CALL),
    **dict.fromkeys(_parse_phrases(LIVE_LOCATIONS), SkipReason.LOCATION),
    **dict.fromkeys(_parse_phrases(WAITING), SkipReason.NOTICE),
    **dict.fromkeys(_parse_phrases(IOS_MEDIA), SkipReason.MEDIA),
}

# Stems of "document". The text before a document's placeholder is a file name, not a caption.
DOCUMENT_STEMS = _parse_phrases("""
documen|dokumen|документ|belge|tài liệu|เอกสาร|مستند|מסמך|दस्तावेज़|डॉक्यूमेंट
書類|ドキュメント|文档|文件|문서
""")

# The label in parentheses after an attachment's file name.
ATTACHMENT_LABELS = _parse_phrases("""
file attached|bestand bijgevoegd|файл добавлен|soubor byl přiložen|Datei angehängt|archivo adjunto
fichier joint|arquivo anexado|ficheiro anexado|file allegato|dosya ekli|plik załączony
file terlampir|файл додано|文件附件|附件檔案|الملف مرفق
""")

# The label in angle brackets after an edited message. Stems, because it varies between releases.
EDITED_STEMS = _parse_phrases("""
edited|bearbeitet|editó|editad|modifi|bewerkt|измен|отредакт|відредаг|змінено|upraven|edytowan
düzenlen|diedit|disunting|muokat|redige|editat|szerkeszt|επεξεργ|编辑|編輯|編集|수정|편집|تعديل
ویرایش|נערכה|एडिट|แก้ไข|chỉnh sửa
""")
